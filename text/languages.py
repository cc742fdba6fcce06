"""The tokens by which a multilingual tokenizer names languages, and their other spellings."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.protocols import Tokenizer

# NLLB's "eng_Latn", and SeamlessM4T's "__eng__" or "__cmn_Hant__".
_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|__[a-z]{3}(_[A-Z][a-z]{3})?__")
# ISO 639-1, then 639-3. A further code is the member of a macrolanguage that these models use.
_SPELLINGS = """
    af-afr ak-aka am-amh ar-ara-arb as-asm ay-aym-ayr az-aze-azj ba-bak be-bel bg-bul bm-bam bn-ben
    bo-bod bs-bos ca-cat cs-ces cy-cym da-dan de-deu dz-dzo ee-ewe el-ell en-eng eo-epo es-spa
    et-est eu-eus fa-fas-pes ff-ful-fuv fi-fin fj-fij fo-fao fr-fra ga-gle gd-gla gl-glg gn-grn
    gu-guj ha-hau he-heb hi-hin hr-hrv ht-hat hu-hun hy-hye id-ind ig-ibo is-isl it-ita ja-jpn
    jv-jav ka-kat kg-kon ki-kik kk-kaz km-khm kn-kan ko-kor ks-kas ku-kur-kmr ky-kir lb-ltz lg-lug
    li-lim ln-lin lo-lao lt-lit lv-lav-lvs mg-mlg-plt mi-mri mk-mkd ml-mal mn-mon-khk mr-mar
    ms-msa-zsm mt-mlt my-mya nb-no-nor-nob ne-nep-npi nl-nld nn-nno ny-nya oc-oci om-orm-gaz
    or-ori-ory pa-pan pl-pol ps-pus-pbt pt-por qu-que-quy rn-run ro-ron ru-rus rw-kin sa-san sc-srd
    sd-snd sg-sag si-sin sk-slk sl-slv sm-smo sn-sna so-som sq-sqi-als sr-srp ss-ssw st-sot su-sun
    sv-swe sw-swa-swh ta-tam te-tel tg-tgk th-tha ti-tir tk-tuk tl-tgl tn-tsn tr-tur ts-tso tt-tat
    tw-twi ug-uig uk-ukr ur-urd uz-uzb-uzn vi-vie wo-wol xh-xho yi-yid-ydd yo-yor zh-zho-cmn zu-zul
"""
_SHORTEST = {code: each[:2] for each in _SPELLINGS.split() for code in each.split("-")}


def matching(language: Any, names: Collection[Any]) -> list[Any]:
    """The names that stand for this language. One that is spelt alike is the only one.

    >>> matching("deu_Latn", ["en", "de"]), matching("zh", ["zho_Hans", "zho_Hant", "eng_Latn"])
    (['de'], ['zho_Hans', 'zho_Hant'])
    """
    alike = [name for name in names if _parts(name) == _parts(language)]
    return alike or [name for name in names if _parts(name)[0] == _parts(language)[0]]


def _parts(code: Any) -> list[str]:
    """The language, then any script or region."""
    language, *others = re.split("[-_]", str(code).strip("_ ").lower())
    return [_SHORTEST.get(language, language), *others]


class LanguageCodes:
    """A tokenizer's language codes. It would take any subword for one, and say nothing."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        #: The id of each code.
        self.ids: dict[str, int] = dict(getattr(tokenizer, "lang_code_to_id", None) or {})
        self._added: dict[str, int] = {}
        if not self.ids and hasattr(tokenizer, "tgt_lang"):
            vocabulary = tokenizer.get_vocab()
            self.ids = {
                code: vocabulary[code] for code in sorted(filter(_CODE.fullmatch, vocabulary))
            }
            self._added = dict(sorted(tokenizer.get_added_vocab().items()))

    def id_for(self, language: Any, option: str) -> int:
        code = self.code_for(language, option)
        return self.ids[code] if code in self.ids else self._added[code]

    def code_for(self, language: Any, option: str) -> str:
        """A token that the user added for a new language is taken as it is."""
        if language in (*self.ids, *self._added):
            return str(language)
        found = matching(language, self.ids)
        # "zho_Hant" must not become "zho_Hans" because only that one is there.
        if len(found) == 1 and not _has_another_script(language, found[0]):
            return str(found[0])
        detail = f"{option} is {brief(language)}, which is no language code of the tokenizer"
        fix = f"use one of its codes, such as {listing(found or list(self.ids)[:3])}"
        raise refusal("unknown-language", detail, fix=fix)


def _has_another_script(one: str, other: str) -> bool:
    scripts = {part for code in (one, other) for part in _parts(code)[1:] if len(part) == 4}
    return len(scripts) > 1
