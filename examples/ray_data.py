"""Feed a collator from Ray Data, on a local Ray. Needs `pip install "ray[data]"`.

python examples/ray_data.py [DATA]
"""

import sys
from pathlib import Path

import ray

from collators import AutoCollator
from collators.data import read

rows = read(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("clips"))
collate = AutoCollator.from_pretrained("facebook/wav2vec2-base-960h")

ray.init(address="local", num_cpus=2, include_dashboard=False)
# Ray hands over a dict of columns, which every collator takes as it is.
for batch in ray.data.from_items(list(rows)).iter_torch_batches(batch_size=4, collate_fn=collate):
    print({key: tuple(value.shape) for key, value in batch.items()})
ray.shutdown()
