"""Words by which a line of an export tells how a payment went. They only sort lines, and never give an answer."""

from __future__ import annotations

import re
from typing import Literal

Tone = Literal["succeeded", "failed", "unclear"]

# English, German, French and Spanish. A dot stands for an accented letter, which a code page may have lost.
_WORDS: dict[Tone, str] = {
    "succeeded": "succeeded|success(?:ful)?|paid|captured|completed?|approved|settled|booked|posted"
    "|erfolgreich|gebucht|bezahlt|r.ussie?|pay.e?|aprobad[oa]|pagad[oa]",
    "failed": "declined?|fail(?:ed|ure)?|rejected|refused|denied|blocked|error|unpaid|unsuccessful|expired|insufficient"
    "|cancell?ed|void(?:ed)?|abgelehnt|fehlgeschlagen|storniert|refus.e?|rejet.e?|.chou.e?|annul.e?"
    "|rechazad[oa]|fallid[oa]|denegad[oa]|cancelad[oa]",
    "unclear": "pending|processing|incomplete|uncaptured|refund(?:ed)?|revers(?:ed|al)|chargeback|disputed?"
    "|returned(?! (?:the|an?) )"  # a bank that "returned the code 51" has returned no money
    "|ausstehend|vorgemerkt|erstattet|(?:r.ck)?erstattung|r.cklastschrift|en attente|rembours(?:ement|.e?)"
    "|pendiente|reembols(?:o|ad[oa])",
}
_WORD = re.compile(
    r"(?<![^\W_])(?P<negated>(?:not|nicht|non|no)[ _])?(?:"
    + "|".join(f"(?P<{tone}>{words})" for tone, words in _WORDS.items())
    + r""")(?![^\W_])(?P<unset>\w{0,30}["']?\s?[:=]\s?(?:false|null|none|""|0(?=[,}]|$)))?"""
)
_UNDOING = ("refund", "revers", "return", "cancel", "void")  # for a tool of such a name, that word is no bad news


def words_in(line: str) -> dict[str, Tone]:
    """`not paid` and `"paid": false` tell of a failure, and `"refunded": false` or `"error_code": null` of nothing."""
    words: dict[str, Tone] = {}
    for found in _WORD.finditer(line.lower()):
        tone = next(tone for tone in _WORDS if found[tone])
        if not (found["negated"] or found["unset"]):
            words[found[0]] = tone
        elif tone == "succeeded":
            words[found[0]] = "failed"
    return words


def tone_of(words: dict[str, Tone], tool: str) -> Tone | None:
    own = tuple(stem for stem in _UNDOING if stem in tool.lower())
    tones = {tone for word, tone in words.items() if not word.startswith(own)}
    return "unclear" if len(tones) > 1 else next(iter(tones), None)
