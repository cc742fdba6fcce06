"""Names and values that datasets and models agree on, whatever the modality."""

IGNORE = -100  # The label that a loss passes over.
UNLIMITED = 2**62  # Stands for a size that is not known.

MODEL_INPUTS = ("input_ids", "input_values", "input_features")
# A column of prepared rows that names the transforms which their fields have been through.
TRANSFORMED = "collators.transformed"
ID_COLUMNS = ("id", "utt_id", "utterance_id", "uid", "guid", "idx", "example_id")
# Datasets often have a path beside the audio itself, so paths are only a second choice.
AUDIO_COLUMNS = ("audio", "speech", "waveform", "wav", "array")
PATH_COLUMNS = (
    *("path", "file", "file_name", "filename", "file_path", "filepath"),
    *("audio_filepath", "audio_path", "audio_file", "wav_filename", "wav_path"),
)
