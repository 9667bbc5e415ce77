"""Operators on text."""

import itertools
import random
import unicodedata

import numpy as np
import pytest

from tests.python.ml.support import expect, refused, single, words
from tests.support import Graph, ort_session, session

TYPED = [
    "",
    " ",
    "plain words, in a row",
    "  two  spaces\tand a tab\r\n",
    "\ufeffmarked",
    "no\xa0break\u3000here",
    "nul\0inside\0",
    "cafe\u0301 CAFÉ “quoted” — 日本語 👩‍👩‍👧",
]
NOT_UTF8 = [b"caf\xe9", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"a\xe2\x82"]


def standard(op_type, *inputs, **attributes):
    return single(op_type, *inputs, domain="", **attributes)


def tokenizer(x, **attributes):
    given = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    return single("Tokenizer", x, domain="com.microsoft", **given)


def padded(rows, padding=""):
    width = max(map(len, rows))
    return words(*(row + [padding] * (width - len(row)) for row in rows))


def test_concat():
    x = words(*TYPED)
    for a, b in [(x[:, None], x), (x, x[3:4].reshape(())), (x[:0], x[:1])]:
        expect(standard("StringConcat", a, b), [a + b])
    refused(standard("StringConcat", x, x[:2]), "do not broadcast")


@pytest.mark.parametrize("delimiter", [None, "", " ", "  ", "\0", "é", "語 "])
@pytest.mark.parametrize("limit", [None, 0, 1, 3])
def test_split(delimiter, limit):
    most = -1 if limit is None else limit
    rows = [s.split(delimiter, most) if delimiter else s.strip().split(None, most) for s in TYPED]
    counts = np.array([*map(len, rows)]).reshape(2, 4)
    given = {"delimiter": delimiter, "maxsplit": limit, "outputs": 2}
    case = standard("StringSplit", words(*TYPED).reshape(2, 4), **given)
    expect(case, [padded(rows).reshape(2, 4, -1), counts])


def test_split_keeps_stray_bytes():
    expected = [words(["caf\udce9", "\udca0"]), np.array([2])]
    expect(standard("StringSplit", words(b"caf\xe9 \xa0"), outputs=2), expected)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
def test_normalizer(action, sensitive):
    x = words("The", "the", "Über", "ÜBER", "ßİıΣς ǅ ﬁᾀ Ⱥ", *TYPED[:6], TYPED[7])
    given = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": "C.UTF-8"}
    for some, stops in [(x, None), (x[None], ["the", "über"]), (x[1:2], ["the"])]:
        expect(standard("StringNormalizer", some, stopwords=stops, **given))


@pytest.mark.parametrize("change", [str.lower, str.upper])
def test_case_of_every_letter(change):
    known = unicodedata.ucd_3_2_0.category
    letters = [c for c in map(chr, range(0x11000)) if known(c) not in ("Cn", "Cs", "Co")]
    letters = [c for c in letters if len(change(c)) == 1 and known(change(c)) != "Cn"]
    case = standard(
        "StringNormalizer", words("".join(letters)), case_change_action=change.__name__.upper()
    )
    expect(case, [words("".join(map(change, letters)))])


def test_turkish_keeps_its_dots():
    for action, expected in [("LOWER", "\u0131ii\u0131"), ("UPPER", "IİİI")]:
        given = {"case_change_action": action, "locale": "tr_TR.UTF-8"}
        expect(standard("StringNormalizer", words("Iİi\u0131"), **given), [words(expected)])


@pytest.mark.parametrize("text", NOT_UTF8)
def test_text_that_is_not_utf8(text):
    x = words("fine", text)
    refused(standard("StringNormalizer", x, case_change_action="LOWER"), "string 1 is not UTF-8")
    refused(tokenizer(x, tokenexp="a"), "string 1 is not UTF-8")
    for pattern in (".*", ".*|a{999}"):
        expect(standard("RegexFullMatch", x, pattern=pattern), [np.array([True, False])])


ATOMS = [*"abk.é ", "K", "[ab]", "[^a]", "[]a-c-]", "[[:upper:]\\d]", "[[:^alpha:]]", "[^\\W_]"]
ATOMS += [rf"\{escape}" for escape in (*"wWdsSn.", "pL", "p{Lu}", "P{Ll}", "p{^N}", "x61", "142")]
ATOMS += [r"\x{e9}", r"\Qa.\E", "{", "a{,2}"]
PLACES = ["^", "$", r"\b", r"\A", r"\z", "(?i)", "(?s)", "(?m)", "(?-i)"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}", "{0}"]
TEXTS = ["".join(t) for n in range(4) for t in itertools.product("abÉé\u212a1 \n.", repeat=n)]
# An alternative that never matches, and is too large for a table.
UNTABLED = "|z{600}"


def random_pattern(rng, depth=2):
    def part():
        if rng.random() < 0.15:
            return rng.choice(PLACES)
        if not depth or rng.random() < 0.7:
            return rng.choice(ATOMS) + rng.choice(REPEATS)
        head = rng.choice(["", "?:", "?i:", "?sm:", f"?P<g{rng.getrandbits(40)}>"])
        return f"({head}{random_pattern(rng, depth - 1)}){rng.choice(REPEATS)}"

    return "|".join(
        "".join(part() for _ in range(rng.randint(0, 3))) for _ in range(rng.randint(1, 2))
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("tail", ["", UNTABLED])
def test_random_patterns(seed, tail):
    rng, g = random.Random(seed), Graph(opset=20)
    short = g.given(words(*TEXTS))
    long = g.given(words(*("".join(rng.choices(TEXTS, k=5)) for _ in range(12))))
    patterns, outputs = [f"(?:{random_pattern(rng)}){tail}" for _ in range(40)], []
    for pattern in patterns:
        given = {"mark": 0, "mincharnum": rng.randint(1, 2), "pad_value": "#", "tokenexp": pattern}
        outputs += [g.RegexFullMatch(short, pattern=pattern)]
        outputs += [g.Tokenizer(long, domain="com.microsoft", **given)]
    model = g.model(*outputs)
    pairs = zip(session(model).run(g.fixed), ort_session(model).run(None, g.fixed), strict=True)
    for place, (ours, theirs) in enumerate(pairs):
        assert ours.tolist() == theirs.tolist(), patterns[place // 2]


def test_patterns_that_make_other_engines_slow():
    run = "a" * 200_000
    for pattern in ("(a*)*b", "(a|aa)+b", "(a|b)*a(a|b){20}b"):
        expect(standard("RegexFullMatch", words(run, run + "b"), pattern=pattern))
    expect(tokenizer(words(run + " ab"), tokenexp="a*b"), [words(["ab"])])
    expect(tokenizer(words(run[:20_000]), tokenexp="a|a*b"), [words(["a"] * 20_000)])


def test_nul_and_places_inside_words():
    x = words("a\0b", "a b", "ab")
    for pattern in ("a\0b", r"a\x00b", r"a\0b", "a[[:cntrl:]]b"):
        expect(standard("RegexFullMatch", x, pattern=pattern), [np.array([True, False, False])])
    expect(standard("RegexFullMatch", x, pattern=r"a\B.*"), [np.array([False, False, True])])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a", r"a \) is missing"),
        ("a)", r"a \( is missing"),
        ("[a", "a ] is missing"),
        ("[a-", "a ] is missing"),
        ("[z-a]", "runs backwards"),
        ("a{3,2}", "runs backwards"),
        ("*a", "nothing to repeat"),
        ("a\\", "ends in a backslash"),
        (r"\x{110000}", "character's number"),
        (r"\p{L", "a } is missing"),
        (r"\p", "is not supported"),
        ("[[:greek:]]", r"no class \[:greek:\]"),
        (r"\p{Greek}", r"p\{Greek\} is not supported"),
        (r"\C", "C is not supported"),
        (r"(a)\1", "back-references"),
        ("(?=a)", "look-ahead"),
        ("(?x)a", "the flags are"),
        ("a++", "possessive"),
        ("a{1001}", "above 1000"),
        ("a{99999999999999999999}", "above 1000"),
        ("(((){999}){999}){999}", "more than 100000 parts"),
        ("(" * 5000, "nested more than 100"),
        (r"\pL" * 5000, "more than 262144 ranges"),
        (b"\xff", "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_patterns_are_refused(pattern, message):
    refused(standard("RegexFullMatch", words("a"), pattern=pattern), message)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "how",
    [
        {"tokenexp": "."},
        {"separators": [""]},
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"[\pL\pM]+|\S", "mincharnum": 3},
        {"separators": [r"\s+", "[,.]", "^c", "a|an"]},
        {"separators": [" "], "mincharnum": 4},
    ],
)
def test_tokenizer(how, mark):
    typed = words(*(text.replace("\0", "\1") for text in TYPED))
    for x in (typed, typed.reshape(4, 2), typed[:1]):
        expect(tokenizer(x, mark=mark, **how))
    expect(tokenizer(typed[:0], mark=mark, **how), [np.empty((0, 0), object)])


def test_tokenizer_refuses_what_means_nothing():
    refused(tokenizer(words("a")), "separators or a tokenexp")
    refused(tokenizer(words("a"), tokenexp=".", mincharnum=2), "mincharnum is 2")
    refused(tokenizer(words("a"), separators=["("]), "is missing")


@pytest.mark.parametrize("seed", range(45))
def test_ngrams(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.permutation([*itertools.product(range(4), repeat=n)])[: 3**n] for n in (1, 2, 3)]
    pool, count = np.concatenate([group.ravel() for group in groups]), sum(map(len, groups))
    shortest, longest = sorted(rng.integers(1, 4, 2).tolist())
    x = rng.integers(5, size=[(30,), (3, 17), (2, 1), (2, 0), (1, 2)][seed % 5])
    given = {
        "mode": ["TF", "IDF", "TFIDF"][seed % 3],
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": int(rng.choice([0, 1, 3, 50])),
        "ngram_counts": [0, 3, 21],
        "ngram_indexes": rng.permutation(count + 4)[:count].tolist(),
        "weights": rng.random(count).tolist() if seed % 4 else None,
    }
    if seed % 2:
        names = words("a", "", "é", "a a", "A")
        expect(standard("TfIdfVectorizer", names[x], pool_strings=names[pool].tolist(), **given))
    else:
        expect(standard("TfIdfVectorizer", x.astype(np.int32), pool_int64s=pool.tolist(), **given))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ngram_counts": [0, 1]}, "whole 2-grams"),
        ({"ngram_counts": [0, 9]}, "whole 1-grams"),
        ({"ngram_counts": [0, 2, 0]}, "whole 2-grams"),
        ({"ngram_indexes": [0, 1]}, "3 n-grams, but ngram_indexes has 2"),
        ({"ngram_indexes": [0, 1, -1]}, "holds -1"),
        ({"pool_int64s": [1, 1, 1, 2]}, "are equal"),
        ({"pool_int64s": None, "pool_strings": [*"abcd"]}, "the pool is string"),
        ({"weights": [1.0]}, "1 weights"),
        ({"min_gram_length": 0}, "impossible"),
    ],
)
def test_bad_pools_are_refused(change, message):
    given = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    given |= {"ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2], "pool_int64s": [1, 2, 1, 2]}
    refused(standard("TfIdfVectorizer", np.array([1, 2]), **given | change), message)
