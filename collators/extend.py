"""What you need to write a task or a rule of your own."""

from collators.engine.draft import Draft
from collators.engine.parts import Values
from collators.engine.rules import Flag, rule
from collators.engine.schema import Schema
from collators.engine.task import Task
from collators.processors.audio_input import AudioInput
from collators.processors.classes import Classes
from collators.processors.clips import Clips
from collators.processors.ctc_target import CTCTarget
from collators.processors.text_input import TextInput
from collators.processors.text_target import TextTarget
from collators.processors.tokens import Tokens

__all__ = [
    "AudioInput",
    "CTCTarget",
    "Classes",
    "Clips",
    "Draft",
    "Flag",
    "Schema",
    "Task",
    "TextInput",
    "TextTarget",
    "Tokens",
    "Values",
    "rule",
]
