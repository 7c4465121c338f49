"""Recognise secrets in files, settings and variables, and mask or remove them."""

import json
import re
from collections.abc import Iterable

MASK = "[secret]"
_SHORTEST_SECRET = 6
# Shorter numbers are limits, ports and ids. Masking one would garble code.
_SHORTEST_SECRET_NUMBER = 12
_LONGEST_WORD = 15

_WORD_IN_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"(?!bypass|compass|monkey|hotkey).*(token|secrets?|password|passwd|passphrase|pass|credentials?|keys?)"
    r"|pwd|pw|pat|o?auth|authorization|creds|dsn|salt|cookie|signing|private|webhook|jwt|bearer|mnemonic"
)
# `TOKEN_TTL` and `AUTH_MODE` say how a secret is used, and hold none.
_SETTING_NAME = re.compile(
    r"(?i)(?!.*webhook_ur).*[_.-](ur[il]|host|path|file|dir|ttl|ms|seconds|expiry|name|type|mode|provider|prefix)"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[=:][ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"'{\[].*))"""
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s@]{4,})@")
_URL_LOGIN = re.compile(
    r"(?<=://)[^\s/@:]*:[^\s/]*@|(?:(?<=http://)|(?<=https://))[^\s/@:]+@"
    r"""|(?<![^\s="'])[\w.-]+:[^\s/@]+@(?=[\w.-]+:\d{2,5}\b|tcp\()"""  # with no scheme: a proxy, or Go's MySQL
    r"|(?<=oracle:thin:)\w+/\S+(?=@)|(?<=/)t/[\w-]{20,}/"  # Oracle, and conda's channels
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12,}")
_LOGIN = re.compile(
    r"""https?://([\w.~%-]{20,})(?::[^\s@]*)?@|authorization: *\w+ +(\S+)"""
    r"""|(?:token|_auth|authident|password)["']?[ \t]*[=:>][ \t]*["']?([^\s"'<]+)""",
    re.I,
)
_KNOWN_TOKEN = (
    r"(?<![\w/.-])(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|hf_|pypi-|eyJ)"
    r"[\w-]{12}"
)
# Whatever the variable is called: a key block, a password in a connection string, a well-known token
# format, or one long random word.
_SECRET_VALUE = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY|(?i:authorization[=:])|[?&]sig=|--(token|password) \S"
    r"""|(?i:(password|passwd|pwd|token|secret|(api|private|account)_?key)["']? ?[=:] ?\S)"""
    rf"|{_KNOWN_TOKEN}|^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+]{{32,}}=*$"
)
_ENCODED_OR_ADDRESS = re.compile(r"\w[\w+/-]{31,}=*|https?://\S+")
_TOKEN = re.compile(
    rf"{_KNOWN_TOKEN}[\w.-]*|(?<=[Bb]earer )[\w.~+/=-]{{8,}}"
    r'|(?:(?<=[Kk]ey=)|(?<=[Kk]ey: )|(?<=[Kk]ey": "))[\w.-]{12,}'
)
_XML_LOGIN = re.compile(
    r"(?s)<(servers|packageSourceCredentials|apikeys|[\w.-]*(?i:password|passphrase|token|secret|key|login))>.*?</\1>"
    r'|<add key="[^"]*(?i:password)"[^>]*>'
)
# A line, with the lines that a backslash or YAML's `>` or `|` joins to it.
_SETTING = re.compile(r"(?m)^([ \t]*).*: [>|][+-]?\r?\n(?:\1[ \t].*\n?)*|(?:.*\\\r?\n)*.+\n?|\n")
_NAME_THEN_WORD = re.compile(r"""\s*["']?(\S+?)["']?[ \t]+[^\s{]+\s*""")
_NAME_THEN_QUOTED = re.compile(r"""(?<![\w.-])([\w.-]+)([ \t]+|\()(["']).*?\3""")


def is_secret_name(name: str) -> bool:
    """Whole words decide: `API_KEY` and `authToken` name secrets, and `MAX_TOKENS` and `AUTHOR` do not."""
    words = (word.lower() for word in _WORD_IN_A_NAME.findall(name))
    return any(map(_SECRET_WORD.fullmatch, words)) and not _SETTING_NAME.fullmatch(name)


def is_secret_variable(name: str, value: str) -> bool:
    if value.lower() in ("", "0", "1", "true", "false"):
        return False
    if _ENCODED_OR_ADDRESS.fullmatch(value) and any(map(_has_both_cases, _RANDOM.findall(value))):
        return True
    return is_secret_name(name) or bool(_URL_LOGIN.search(value) or _SECRET_VALUE.search(value))


def _has_both_cases(word: str) -> bool:
    """A random token has, and a commit id or a checksum has not."""
    return word not in (word.lower(), word.upper())


def values(text: str) -> set[str]:
    """The values in a settings file that are secret by their name, or because they look random."""
    found = set(_URL_PASSWORD.findall(text))
    for name, double_quoted, single_quoted, bare in _ASSIGNMENT.findall(text):
        value = double_quoted or single_quoted or bare.partition(" #")[0].strip()
        is_number = re.fullmatch(r"[\d_.,-]+", value) and not re.search("(?i)pass|pwd", name)
        shortest = _SHORTEST_SECRET_NUMBER if is_number else _SHORTEST_SECRET
        if (is_secret_name(name) and len(value) >= shortest) or _RANDOM.search(value):
            found.add(value)
            found.update(part for part in value.split("\\n") if len(part) >= 20 and "-----" not in part)
    # Key files and PEM blocks hold a secret with no name.
    found.update(re.findall(r"(?m)^[\w+/-]{20,}={0,2}$", text))
    return found


def could_be_ordinary_text(value: str) -> bool:
    """Whether a secret is a word or a number, such as `postgres` or `123456`, that code may hold as well."""
    return bool(re.fullmatch(r"[A-Za-z_-]+|[\d_.,-]+", value))


def logins(text: str) -> set[str]:
    """Passwords and tokens in a tool's settings. Stricter than `values`, since these also hold hashes."""
    found = {*_URL_PASSWORD.findall(text), *map("".join, _LOGIN.findall(text))}
    # A word such as `password` or `x-oauth-basic` stands in for the secret, and `${TOKEN}` points to it.
    return {
        value
        for value in found
        if len(value) >= 8 and value[0] not in "$!" and not re.fullmatch("[a-z-]+", value)
    }


def without_url_logins(text: str) -> str:
    return _URL_LOGIN.sub("", text)


def without_tokens(text: str) -> str:
    """Text of unknown origin, less whatever has the form of a login, a key or a token."""
    text = _TOKEN.sub(MASK, without_url_logins(text))
    return Masker(logins(text))(text)


def without_logins(settings: str) -> str:
    """A tool's settings file, less its passwords and tokens. Mirrors, proxies and the rest stay."""
    if (in_json := _json_without_logins(settings)) is not None:
        return without_url_logins(in_json)
    entries = (found[0] for found in _SETTING.finditer(without_url_logins(_XML_LOGIN.sub("", settings))))
    text = "".join(entry for entry in entries if entry.lstrip().startswith("<") or not _is_login(entry))
    # A script must keep its braces, so there only the value goes.
    text = _NAME_THEN_QUOTED.sub(lambda m: f"{m[1]}{m[2]}''" if is_secret_name(m[1]) else m[0], text)
    return Masker(logins(text))(text)


def _is_login(entry: str) -> bool:
    names = [name for name, *_ in _ASSIGNMENT.findall(entry)]
    names += spaced.groups() if (spaced := _NAME_THEN_WORD.fullmatch(entry)) else ()
    # npm puts the registry first, as in `//host:4873/:_authToken=…`.
    return any(map(is_secret_name, names)) or bool(
        re.search(rf"^\s*//\S*:_|{_KNOWN_TOKEN}", entry) or logins(entry)
    )


def _json_without_logins(settings: str) -> str | None:
    """None if the settings are not JSON."""
    try:
        whole = json.loads(settings)
        kept = json.loads(
            settings, object_hook=lambda d: {k: v for k, v in d.items() if not is_secret_name(k)}
        )
    except (ValueError, RecursionError):
        return None
    return settings if kept == whole else json.dumps(kept)


class Masker:
    """Replaces known secrets in text with `[secret]`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern_for, longest_first))) if longest_first else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def found(self, text: str) -> set[str]:
        return set(self._pattern.findall(text)) if self._pattern else set()

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text


def _pattern_for(secret: str) -> str:
    """A short word or number is not masked inside a longer one."""
    exact = re.escape(secret)
    if len(secret) <= _LONGEST_WORD and could_be_ordinary_text(secret):
        return rf"(?<![A-Za-z0-9_]){exact}(?![A-Za-z0-9_])"
    return exact
