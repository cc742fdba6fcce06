# The public names. Type checkers read them here, and so does `__init__.py`.
from .freezing import freeze as freeze
from .freezing import freeze_embeddings as freeze_embeddings
from .heads import replace_ctc_head as replace_ctc_head
from .loss import smoothed_cross_entropy as smoothed_cross_entropy
from .masking import mask_padding as mask_padding
from .metrics import TextMetrics as TextMetrics
from .metrics import WordErrorRate as WordErrorRate
from .metrics import bleu as bleu
from .metrics import rouge as rouge
from .trainer import BatchingMixin as BatchingMixin
from .trainer import Seq2SeqTrainer as Seq2SeqTrainer
from .trainer import Trainer as Trainer
