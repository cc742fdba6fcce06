# The public names. Type checkers read them here, and so does `__init__.py`.
from .audit.batch import check_batch as check_batch
from .audit.report import Report as Report
from .audit.scan import diagnose as diagnose
from .audit.show import show as show
from .audit.wrap import explained as explained
from .diagnostics import CollationError as CollationError
from .diagnostics import CollationWarning as CollationWarning
from .diagnostics import Diagnostic as Diagnostic
from .engine.collator import Collator as Collator
from .engine.fields import Field as Field
from .live.watching import watch as watch
from .padding import Padded as Padded
from .padding import lengths_to_mask as lengths_to_mask
from .padding import mask_to_lengths as mask_to_lengths
from .padding import pad as pad
from .padding import sdpa_mask as sdpa_mask
from .padding import trim as trim
from .padding import unpad as unpad
from .padding.widths import Axis as Axis
from .tasks.audio_chat import AudioChatCollator as AudioChatCollator
from .tasks.audio_classification import AudioClassificationCollator as AudioClassificationCollator
from .tasks.auto import AutoCollator as AutoCollator
from .tasks.causal_lm import CausalLMCollator as CausalLMCollator
from .tasks.classification import ClassificationCollator as ClassificationCollator
from .tasks.ctc import CTCCollator as CTCCollator
from .tasks.masked_lm import MaskedLMCollator as MaskedLMCollator
from .tasks.multiple_choice import MultipleChoiceCollator as MultipleChoiceCollator
from .tasks.preference import PreferenceCollator as PreferenceCollator
from .tasks.question_answering import QuestionAnsweringCollator as QuestionAnsweringCollator
from .tasks.seq2seq import Seq2SeqCollator as Seq2SeqCollator
from .tasks.span_corruption import SpanCorruptionCollator as SpanCorruptionCollator
from .tasks.speech_seq2seq import SpeechSeq2SeqCollator as SpeechSeq2SeqCollator
from .tasks.token_classification import TokenClassificationCollator as TokenClassificationCollator

__version__: str
