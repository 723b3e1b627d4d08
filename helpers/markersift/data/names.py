"""What the usual column names mean, and how labels are told apart."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, name_some
from markersift.data.dataset import Preparation

_SUBJECT = "subject|subj|patient|participant|individual|donor|volunteer|animal|mouse|rat|person"
_SAMPLE = "sample|tumou?rsample|geo"
# Alone, these words may as well name a class: case or control, tumour or normal.
_MATERIAL = "specimen|case|tumou?r|array|library"
_KEY = "id|ids|no|nr|num|number|code|name|barcode|accession"
_BATCH = "lane|run|chip|slide|sentrix|flowcell|plex|scan|site|cent(er|re)|hospital|institution"
_SOURCE = "study|cohort|dataset|trial|series|country|city|lab(oratory)?|clinic|biobank|platform"
_ORIGIN = "data|sample|study|source|collection|recruit(ing|ment)|enrol+ment|tissuesource"
_ENDPOINT = "os|[dpr]fs|dmfs|lrfs|[pd]fi|death|relapse|recur(rence)?|progression|survival|followup"
_SPAN = "time|days|weeks|months|years"
_TIME = (
    r"(time(point)?|age)?(h|hours?|min|minutes?|days?|wk|weeks?|months?|years?)|time(point)?|visit"
)
MEANINGS = {
    "subject": rf"({_SUBJECT})({_KEY})?|(pat|pt|record)({_KEY})|pid|usubjid|mrn|seqn|[eir]id",
    "sample": rf"({_SAMPLE})s?({_KEY})?|({_MATERIAL})({_KEY})|id|barcode|accession|rownames?"
    r"|row|column1|unnamed0",
    "feature": rf"(gene|probe|probeset|feature|transcript|protein|event|ensembl(gene)?)s?({_KEY})?"
    r"|idref|entrez(gene)?(id)?|hugosymbol|(gene)?symbol|(otu|asv)(id)?",
    "symbol": r"(gene|hugo|hgnc|mgi)?symbol|(external)?genename",
    "clinical": r"(body)?(weight|height|mass)(kg|g|cm|m)?|bmi|y|target|outcome|response|severity"
    r"|.*score|viralload|purity|temperature|.*(survival|followup).*"
    r"|(os|[dpre]fs|dss|[pd]fi)(time|days|months|years|status|event)",
    "batch": rf".*batch.*|(.*plate\d*|(seq(uencing)?|study|ms|tmt|assay)?({_BATCH}))({_KEY}|date)?"
    r"|(seq(uencing)?|extraction|processing|hyb\w*)(date|day)",
    # GEO's source_name describes the tissue.
    "source": rf"(?!sourcename)({_ORIGIN})?({_SOURCE}|source|origin|site|cent(er|re))"
    rf"(oforigin|{_KEY})?",
    "endpoint": rf"(overall|(disease|progression|relapse|recurrence|event)free|[te])?({_ENDPOINT})"
    rf"({_SPAN}|status|event|ind|flag)*|(efs|dss|ttp|fu|surv)({_SPAN}|stat(us)?|event)+"
    rf"|({_SPAN})to(last)?({_ENDPOINT}|event)|died|dead|deceased|alive|relapsed|progressed"
    r"|vitalstatus|outcome|censor(ed)?|[dpr](time|stat)",
    "design": r"(replicate|rep|cohort|visit|age|sex|gender|dose|group|class|label|treatment"
    rf"|condition|rin|libsize|librarysize)({_KEY})?|{_MATERIAL}|{_TIME}|index|date|dob|redcap.*",
    "gene too": r"rin|min|pid|[eir]id|mrn|h|rep|run|chip|scan|rat|geo",
    "time": _TIME,
    "intervention": r"(dose|dosage|treatment|drug|arm)(group|level|mg(kg)?)?",
    "date": r".*(date|day)",
    "block": rf"((matched)?pair|litter|block)({_KEY})?",
    "no event": r".*(cens|cnsr|alive|living|surviv(ed|or|ing)|noevent|free(?!surv)).*",
    "analyte": r"(assay|analyte|(bio)?marker|metabolite|compound|cytokine|peptide|variable)(name)?",
    "value": r"value|npx|counts?|intensity|abundance|expression|concentration|level|quantity",
    "cohort": r"cohort|site|cent(er|re)",
    "peptide": r"(olp|pep\d|peptide|epitope).*",
    "viral load": r".*(viralload|hiv1?rna|setpoint|copies(per)?ml|(rna|hiv1?|log|log10)copies).*"
    r"|(baseline|plasma|hiv1?|mean|peak|log|log10)*(p?vl|copies|load)"
    r"(baseline|log|log10|c|cp|copies|ml|change|delta|\d)*",
    "derived": r".*(change|delta|diff|drop|decline|(?<!concent)ratio|slope|date).*",
}
ANSWERS = dict.fromkeys(["1", "true", "yes", "y", "+", "pos", "positive"], 1.0)
ANSWERS |= dict.fromkeys(["0", "false", "no", "n", "-", "neg", "negative"], 0.0)
PLAIN_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?"
_ANY_ID = re.compile(
    rf"(?!(?i:.*(copy|cell).?n))(.*[\W_](?i:{_KEY}|date)\.?|.*[a-z](I[Dd]|N[or]|Number))"
    r"|(?i:studyid)|N[or]\.?|#|column \d+"
)
_NO_QUANTITY = re.compile(r"(?i).*(id|code|name|accession)\W*")
# Fewer different numbers than this may be the labels of batches, or an event's 0 and 1.
FEWEST_MEASURED = 8
# Batches and subjects repeat all their numbers, while some values of a measurement stand alone.
LEAST_ALONE = 0.1
# Labels are numbered without gaps. A measurement leaves some whole numbers of its range unused.
MOST_OF_RANGE = 0.9
_NOT_A_LETTER = re.compile(r"[\W_]+")
_MEASURE = r"(?i)(about |ca\.? |[<>~=(≤≥]+ ?)?-?\d[\d.,]*(e[-+]?\d+)?[-)%*]?"


def means(name: Any, *meanings: str) -> bool:
    """Whether a column's name is a usual one for any of the `MEANINGS`."""
    return bool(_pattern(meanings).fullmatch(_NOT_A_LETTER.sub("", str(name)).lower()))


@functools.cache
def _pattern(meanings: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(MEANINGS[meaning] for meaning in meanings))


def named_like(names: Iterable[Any], meaning: str) -> list[Any]:
    """Those of the names that are usual for one of the `MEANINGS`."""
    return [name for name in names if means(name, meaning)]


def is_id_name(name: Any) -> bool:
    """Whether a column is named like an identifier, or has no name."""
    return means(name, "sample", "subject", "feature") or bool(_ANY_ID.fullmatch(str(name)))


def describes_samples(name: str, table: pd.DataFrame) -> bool:
    """Whether a column is an id or part of the design. Its values can overrule an id's name."""
    if name.endswith("_complete") and "redcap_event_name" in table:  # the status of a form
        return True
    labelling = ("batch", "source", "block", "sample", "subject", "feature")
    if not means(name, "design", *labelling) and not _ANY_ID.fullmatch(name):
        return False
    if means(name, "gene too") and not name.islower() and _like_the_rest(name, table):
        return False
    return means(name, "design") or not looks_measured(table[name])


def is_source(cells: pd.Series) -> bool:
    """Whether a column says where samples came from or how they were run, perhaps by numbers."""
    return means(cells.name, "batch", "source") and not looks_measured(cells)


def looks_measured(cells: pd.Series) -> bool:
    """Whether a column with a label's name holds a quantity, as `Protein.S` and `serum NO` do."""
    name, cells = str(cells.name), cells.dropna()
    if cells.dtype.kind not in "iuf" or means(name, "date"):
        return False
    sizes = cells.value_counts()
    if (cells % 1 != 0).any():  # but the plates 1.1, 1.2 and 2.1 each hold several samples
        return len(sizes) >= min(FEWEST_MEASURED, len(cells) / 2)
    if len(sizes) < FEWEST_MEASURED or _NO_QUANTITY.fullmatch(name):
        return False
    if means(name, "sample", "subject", "block"):
        return False
    if means(name, "feature"):  # a row is a sample, so it has no protein's or gene's number
        return True
    # Whole measurements tie here and there. Ids never do, or else in neighbouring rows.
    runs = (cells != cells.shift()).sum()
    has_scattered_ties = runs > len(sizes)
    used_range = len(sizes) / (cells.max() - cells.min() + 1)
    some_alone = (sizes == 1).mean() >= LEAST_ALONE
    return bool(has_scattered_ties and some_alone and used_range <= MOST_OF_RANGE)


def _like_the_rest(name: str, table: pd.DataFrame) -> bool:
    """Whether RIN, MIN or PID holds what genes do: calls, measurements, or counts among counts."""
    cells = table[name].dropna()
    if means(name, "batch") and cells.nunique() <= 3:  # Run is 1, 2 or 3 unless all are calls
        return bool(table.iloc[:, :50].nunique().median() <= 3)
    if cells.dtype.kind not in "iuf":
        return cells.nunique() <= 3
    among_counts = table.select_dtypes("integer").shape[1] > max(table.shape[1] / 2, 50)
    return cells.nunique() <= 3 or (cells % 1 == 0).all() == among_counts


def answers_as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its columns of yes and no as 1 and 0."""
    coded = {}
    for name, cells in table.select_dtypes(exclude="number").items():
        words = as_ids(cells).str.normalize("NFKC").str.lower().str.rstrip(".")
        if words.dropna().isin(ANSWERS).all():
            coded[name] = words.map(ANSWERS).astype(float)
    return table.assign(**coded)


def name_shape(name: str) -> str:
    """The look of a name: IFI27 and MX1 are both A0."""
    return re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", name)))


def has_rare_name(names: Collection[str]) -> np.ndarray:
    """Which names look unlike nearly all others, as fever does among IFI27 and MX1."""
    shapes = list(map(name_shape, names))
    tally = Counter(shapes)
    return np.array([tally[shape] < 5 or shape == "a" for shape in shapes]) & (tally["a"] < 20)


def as_ids(cells: pd.Series) -> pd.Series:
    """Ids as text, with 7 for 7.0."""
    ids = cells.astype("str")
    return ids.str.removesuffix(".0") if cells.dtype.kind == "f" else ids


def number_repeats(names: list[str]) -> list[str]:
    """Make names unique: A, A (2), A (3)."""
    taken, unique = set(names), []
    last: dict[str, int] = {}
    for name in names:
        label = name
        if name in last:
            while label in taken:
                last[name] += 1
                label = f"{name} ({last[name]})"
            taken.add(label)
        last.setdefault(name, 1)
        unique.append(label)
    return unique


def check_unique(ids: pd.Series | pd.Index, what: str, source: str, hint: str = "") -> None:
    """Refuse an id that repeats."""
    if len(repeated := ids[ids.duplicated() & ids.notna()].unique()):
        raise InputError(
            f"{source} repeats the {what} {name_some(repeated)}. "
            f"Give each its own id, or remove the repeats.{hint}"
        )


def check_not_measure(cells: pd.Series, fix: str) -> None:
    """Refuse a text column that was meant to hold numbers."""
    present = cells.dropna().astype("str")
    if present.empty or present.str.fullmatch(r"\d+").all():
        return
    measures = present.str.fullmatch(_MEASURE)
    if present.nunique() > min(10, len(present) / 2):
        measures |= present.str.fullmatch(_MEASURE + r" [^\W\d][\w/]{0,7}")
    if measures.mean() > 0.5:
        odd = present[pd.to_numeric(present, errors="coerce").isna()]
        raise InputError(
            f"Column {cells.name!r} holds {name_some((odd if len(odd) else present).unique(), 3)}, "
            "which cannot be read as a number in just one way. Write plain numbers, with no "
            f"words, bounds or thousands separators{fix}."
        )


def without_gap_marks(cells: pd.Series) -> pd.Series:
    """Labels with `?` or `-` as missing, unless `+` shows the dash to be a result."""
    if cells.dtype != "str":
        return cells
    marks = ["?", ".", "n.a.", "nan", "missing", "unknown", "not available", "not reported", "'--"]
    marks += ["-"] * (not (cells == "+").any())
    return cells.mask(cells.str.lower().isin(marks))


def unify_labels(cells: pd.Series, record: Preparation) -> pd.Series:
    """Give labels that differ in case, width or a final full stop their commonest spelling."""
    if cells.dtype != "str":
        return cells
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(
            unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
        )
        for label in cells.value_counts().index
    }
    if len(commonest) == 1:  # the genotypes AA, Aa and aa differ in nothing but case
        return cells
    changed = [f"{old} as {new}" for old, new in spelling.items() if old != new]
    record.name(f"Labels respelt in {cells.name}", changed)
    return cells.map(spelling).astype("str")
