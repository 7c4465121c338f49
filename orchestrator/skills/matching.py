"""Rank skills for a request, and suggest those that fit."""

import heapq
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestrator.core.errors import OrchestrateError
from orchestrator.core.text import one_line
from orchestrator.skills import embedding_model, keywords, profiles
from orchestrator.skills.skill import Skill
from orchestrator.system import diagnostic_log

if TYPE_CHECKING:
    from orchestrator.skills import embeddings

SUGGESTION_LIMIT = 3

# A suggestion must also pass a threshold, because the best-ranked skill may still be a poor match.
_KEYWORD_SHARE = 0.25
_KEYWORD_THRESHOLD = 1.4
_EVIDENCE_SHARE = 0.1
_EVIDENCE_CAP = 2.0
_SEMANTIC_THRESHOLD = 0.48
_NEAR_BEST = 0.75
_REASON_WORDS = 6


@dataclass(frozen=True)
class MatchReason:
    """Why one skill was ranked for a request."""

    name: str
    words: list[str]
    """The request's words that the skill has too."""
    phrase: str | None
    """A phrase in the request that the skill's description quotes. That is enough for a suggestion."""
    similarity: float | None
    """The cosine of the embeddings, if the model was used."""
    fit: float
    """The strength of the match, where 1 is the threshold for a suggestion."""


@dataclass(frozen=True)
class MatchResult:
    """The skills that match one request."""

    ranked: list[str]
    """Names, best first."""
    suggested: list[str]
    """The names that fit well enough to offer unasked. Often there are none."""
    semantic: bool
    """Whether the embedding model was used."""
    reasons: list[MatchReason]
    """One for each ranked or suggested skill, if they were asked for."""


class Matcher:
    """Matches requests against a fixed set of skills. It is safe to share between threads.

    With the `semantic` extra, the model is downloaded if needed and loaded in the background. Keywords are
    used until it is ready.
    """

    def __init__(self, skills: Sequence[Skill], semantic: bool = True) -> None:
        self.fallback_reason: str | None = None
        """Why only keywords are used although the `semantic` extra is installed."""
        self._skills = list(skills)
        names = {skill.name for skill in skills}
        self._profiles = [profiles.of_skill(skill, names) for skill in skills]
        self._keywords = keywords.KeywordIndex(self._profiles)
        self._vectors: embeddings.VectorIndex | None = None
        self._closed = False
        self._ready = threading.Event()
        if semantic and self._skills and embedding_model.runtime_installed():
            # Not a daemon: onnxruntime aborts the process if it is cut off in mid-call at exit.
            threading.Thread(target=self._load_model, name="skill-vectors", daemon=False).start()
        else:
            self._ready.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for the background work to end. Return whether the model is in use."""
        self._ready.wait(seconds)
        return self._vectors is not None

    def close(self) -> None:
        """Cancel the background work. `match` can still be called."""
        self._closed = True

    def match(self, query: str, limit: int = 10, explain: bool = False) -> MatchResult:
        text = profiles.of_query(query)
        words = self._keywords.score(text)
        cosines = self._vectors.score(text) if self._vectors and text else []
        if cosines:
            top_rank = max(words.rank) or 1
            scores = [c + _KEYWORD_SHARE * r / top_rank for c, r in zip(cosines, words.rank, strict=True)]
        else:
            scores = words.rank

        def fit(index: int) -> float:
            if not cosines:
                return words.evidence[index] / _KEYWORD_THRESHOLD
            bonus = _EVIDENCE_SHARE * min(words.evidence[index], _EVIDENCE_CAP)
            return (cosines[index] + bonus) / _SEMANTIC_THRESHOLD

        candidates = (index for index, score in enumerate(scores) if score > 0)
        order = heapq.nlargest(limit, candidates, key=scores.__getitem__)
        near_best = [i for i in order[:SUGGESTION_LIMIT] if scores[i] >= _NEAR_BEST * scores[order[0]]]
        quoted = sorted(words.phrases, key=scores.__getitem__, reverse=True)
        fitting = dict.fromkeys([*quoted, *(i for i in near_best if fit(i) >= 1)])
        chosen = [i for i in fitting if self._skills[i].offered][:SUGGESTION_LIMIT]
        suggested = [self._skills[i].name for i in sorted(chosen, key=scores.__getitem__, reverse=True)]
        reasons = [
            MatchReason(
                name=self._skills[index].name,
                words=self._keywords.shared_words(text, index)[:_REASON_WORDS],
                phrase=words.phrases.get(index),
                similarity=round(cosines[index], 2) if cosines else None,
                fit=round(fit(index), 2),
            )
            for index in (dict.fromkeys([*order, *chosen]) if explain else ())
        ]
        return MatchResult([self._skills[index].name for index in order], suggested, bool(cosines), reasons)

    def _load_model(self) -> None:
        try:
            if embedding_model.downloaded() or embedding_model.download(self._is_cancelled):
                from orchestrator.skills import embeddings  # needs the `semantic` extra

                self._vectors = embeddings.build(self._profiles, self._is_cancelled)
        except OrchestrateError as error:
            self.fallback_reason = str(error)
        except Exception as error:  # the runtime and the tokenizer raise classes of their own, or plain ones
            diagnostic_log.note_ignored("loading the matching model")
            self.fallback_reason = (
                f"The model cannot be used ({one_line(str(error), 160)}). "
                f"Delete {embedding_model.folder()} to fetch it again, or reinstall the `semantic` extra."
            )
        finally:
            self._ready.set()

    def _is_cancelled(self) -> bool:
        return self._closed or not threading.main_thread().is_alive()
