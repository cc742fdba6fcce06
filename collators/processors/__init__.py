"""The modality processors, and the parts that they read. A task composes them."""
