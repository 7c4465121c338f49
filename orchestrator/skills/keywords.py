"""Keyword ranking: BM25F over title, description and opening, with pairs of adjacent words as extra terms."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from orchestrator.skills.profiles import SkillProfile

_FIELD_WEIGHTS = (8.0, 4.0, 1.0)
_SATURATION = 4.0
_LENGTH_PENALTY = 0.75
_PAIR_WEIGHT = 0.5
_COMMON_WEIGHT = 0.25
_QUOTED = re.compile(r"""(?<!\w)["'“]([^"'“”\n]{3,60}?)[,.]?["'”](?!\w)""")
_PHRASE_LENGTHS = (2, 3, 4)


@dataclass(frozen=True)
class KeywordScores:
    """How well each skill's words match a request, in the order of the index's skills."""

    rank: list[float]
    evidence: list[float]
    """Roughly how many distinctive words are shared. Unlike `rank`, it can be held to a threshold."""
    phrases: dict[int, str]
    """For each skill whose description quotes a phrase that is in the request, that phrase."""


class KeywordIndex:
    """An inverted index of the words in a set of skills."""

    def __init__(self, profiles: Sequence[SkillProfile]) -> None:
        self._size = len(profiles)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        self._phrases: dict[str, dict[int, str]] = defaultdict(dict)
        for skill, profile in enumerate(profiles):
            for phrase in _QUOTED.findall(profile.description):
                if len(words := terms(phrase)) in _PHRASE_LENGTHS:
                    self._phrases[" ".join(words)][skill] = phrase
        texts = [(profile.title, profile.description, profile.opening) for profile in profiles]
        for field, weight in enumerate(_FIELD_WEIGHTS):
            column = [terms(text[field]) for text in texts]
            average = sum(map(len, column)) / (self._size or 1) or 1
            for skill, words in enumerate(column):
                step = weight / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(words) / average)
                for term in _with_pairs(words):
                    posting = self._postings[term]
                    posting[skill] = posting.get(skill, 0.0) + step

    def score(self, query: str) -> KeywordScores:
        rank, evidence = [0.0] * self._size, [0.0] * self._size
        words = terms(query)
        # A long request shares a few words with any skill by chance.
        scale = self._rarity(1) * max(1.0, len(set(words)) / 8) ** 0.5
        for term, repeats in Counter(_with_pairs(words)).items():
            if not (posting := self._postings.get(term)):
                continue
            weight = self._rarity(len(posting)) * (_PAIR_WEIGHT if " " in term else 1)
            is_common = _COMMON_TERMS.issuperset(term.split())
            distinctiveness = (_COMMON_WEIGHT if is_common else 1) * weight / scale
            weight *= math.sqrt(repeats)
            for skill, frequency in posting.items():
                saturated = frequency / (frequency + _SATURATION)
                rank[skill] += weight * saturated
                evidence[skill] += 2 * distinctiveness * saturated
        phrases: dict[int, str] = {}
        for length in _PHRASE_LENGTHS if self._phrases else ():
            for start in range(len(words)):
                phrases |= self._phrases.get(" ".join(words[start : start + length]), {})
        return KeywordScores(rank, evidence, phrases)

    def shared_words(self, query: str, skill: int) -> list[str]:
        """The words of the request that a skill has too, those that count most first."""
        weights: dict[str, float] = {}
        for word in dict.fromkeys(_WORD.findall(query.casefold())):
            posting = self._postings.get(_term(word), {})
            if frequency := posting.get(skill):
                weights[word] = self._rarity(len(posting)) * frequency / (frequency + _SATURATION)
        return sorted(weights, key=weights.__getitem__, reverse=True)

    def _rarity(self, skills_with_term: int) -> float:
        return math.log((self._size + 2) / (skills_with_term + 0.5))


def _with_pairs(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


# Scripts written without spaces give one term for each pair of characters.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+(?:\+\+|#)?")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_JOINED = re.compile(r"(?<=\b[a-z])/(?=[a-z]\b)")  # a/b, i/o

_STOP_WORD_LIST = """
a about above after again all also am an and any are aren as at be because been before being below between
both but by can could d did didn do does doesn doing don down during each else few for from further get gets
got had has have having he her here him his how i if in into is isn it its just let like ll m may me might
more most much must my need needs no nor not now of off on once only or other our ours out over own please
re really s same shall she should so some such t than thanks that the their them then there these they this
those through to too under until up us use used user uses using ve very want wants was we were what when
where whether which while who whom why will with without won would yes yet you your help helps
mentions says asks
"""
_STOP_WORDS = frozenset(_STOP_WORD_LIST.split())
_ENDINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=..)ies$", "y"),
        (r"(?<=.[^su])(?<!s[ie])s$", ""),
        (r"(?<=...)i[sz](?:ation|ing|ed|er|e)$", "iz"),
        (r"(?<=...)at(?:ion|or)$", "at"),
        (r"(?<=...[cps])(t?)ion$", r"\1"),
        (r"(?<=....)(?:ment|ly)$", ""),
        (r"(?<=..)ied$", "y"),
        (r"(?<=...)(?:ing|(?<!e)ed)$", ""),
        (r"(?<=..)([^aeiouys])\1$", r"\1"),
        (r"(?<=...)e$", ""),
    )
]


def terms(text: str) -> list[str]:
    text = _JOINED.sub("", unicodedata.normalize("NFKC", text).casefold())
    found = [term for term in map(_term, _WORD.findall(text)) if term]
    return found if text.isascii() else found + _PAIR.findall(text)


@lru_cache(maxsize=100_000)
def _term(word: str) -> str:
    """Return the word's stem, or an empty string for a stop word."""
    if word in _STOP_WORDS or word.isdigit() or len(word) > 40:
        return ""
    for ending, replacement in _ENDINGS:
        word = ending.sub(replacement, word)
    return word


# Everyday words of programming and chat. They rank skills, but are too common to justify a suggestion.
_COMMON_WORDS = """
add app application approach argument array back bad based best better big block boolean build call case
change character check class code command comment common config constant content convert correct count
create current data date day default define delete different element empty end error even example existing
explain feature field file find first fix flag folder following format full function generate give given go
good handle implement import include index input instead integer issue item keep key large last length
letter line list load local log long look loop main make many mean message method minute missing mode module
move multiple name new next number object old one open option order output page parameter parse part pass
path pattern per point print problem process program project put python read remove rename replace request
result return right run save script second see set setting setup show simple single size skill small something
sort source space split start state step still string sum support sure system take task tell test text thing
three time title tool total try turn two type update value variable version way well word work write wrong
zero
"""
_COMMON_TERMS = frozenset(terms(_COMMON_WORDS))
