PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FUZZ_SECONDS ?= 60
# glibc keeps freed memory, which steadies the times of large batches. `ALLOCATOR=` leaves it alone.
ALLOCATOR ?= MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000

.PHONY: demo test checkpoints lint docs bench architectures listeners fuzz mutants matrix installs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.has-train
	@printf '\n== Check eight clips of synthetic speech against a model ==\n\n'
	$(BIN)/collators check examples/clips --model facebook/wav2vec2-base-960h
	@printf '\n== Batch them, and fine-tune Wav2Vec2 ==\n\n'
	$(BIN)/python examples/finetune_ctc.py
	@printf '\n== Break a batch on purpose: one clip is stereo, and one is cut short ==\n\n'
	$(BIN)/python examples/broken_batch.py

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# torchcodec loads only beside FFmpeg's libraries. Without it, the tests that need it are skipped.
$(VENV)/.tried-torchcodec: $(VENV)/.has-dev
	if command -v ffmpeg > /dev/null; then $(BIN)/python -m pip install --quiet torchcodec; fi
	touch $@

# A worker that runs out of tests takes some of the other's, so that both cores work to the end.
test: $(VENV)/.tried-torchcodec
	$(MAKE) --jobs 2 lint checkpoints
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

checkpoints: $(VENV)/.has-dev
	HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/python -m tests.checkpoints

docs: $(VENV)/.has-dev
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/draw.py

bench: $(VENV)/.tried-torchcodec
	$(BIN)/python -m pip install --quiet lhotse
	$(ALLOCATOR) $(BIN)/python -m benchmarks $(ONLY)

architectures: $(VENV)/.has-dev
	$(BIN)/python -m tests.architectures

# Some audio-language models need large packages, which no other test has a use for.
listeners:
	$(MAKE) VENV=.venv-listeners .venv-listeners/.has-dev
	.venv-listeners/bin/python -m pip install --quiet Pillow torchvision mistral-common
	.venv-listeners/bin/python -m pytest tests/tasks/test_audio_chat.py \
		tests/processors/audio_chat tests/audit/test_heard.py

fuzz: $(VENV)/.has-dev
	$(BIN)/python -m pip install --quiet atheris
	for parser in audio manifest tfrecord shard store; do \
		$(BIN)/python -m tests.release.fuzz $$parser $(FUZZ_SECONDS) || exit 1; \
	done

mutants: $(VENV)/.has-dev
	$(BIN)/python -m tests.release.mutants

matrix:
	tests/release/matrix.sh

installs:
	tests/release/installs.sh
