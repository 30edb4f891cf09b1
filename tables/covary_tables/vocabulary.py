"""The words that historians and spreadsheets use for columns, qualities and engineering units."""

import re
import unicodedata


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Cells. These patterns are for `fullmatch`.
STATUS = _any(
    r"#.*|\[-?\d+\].*|[-–—?*.!_/ ]+|<?(n[./]?[ad]\.?|null|none|nil|nat|empty)>?|\(null\)|\\N|-?1[.,]#\w+|-?nan.*"
    r"|(bad|uncertain|questionable|doubtful|invalid|error|err|missing|stale)([ _:(-].*)?|bad[A-Z]\w+"
    r"|no[ _]?(good |more )?(data|value|sample|result|lab data).*|not (connect\w*|available|a number|found)"
    r"|(i/o|scan|comm\w*) ?(timeout|off|fail\w*|error)|calc (failed|off|overflow)|(over|under) ?(range|flow)"
    r"|(inp )?out ?(of )?(range|serv\w*)|pt created|configure|intf shut|arc off-?line|unit down|tag not found"
    r"|shutdown|timeout"
)
MODES_AMONG_STATUS = ("shutdown", "error", "unit down")  # real states, in a column of other states
GOOD = _any(r"(good|ok|valid|gut|bon|bueno|bom|normal).*|g")
QUALITY_WORD = _any(r"(good|bad|uncertain|questionable|doubtful|suspect).*")
SUMMARY = _any(
    r"(grand |sub)?(totals?|summe?|mean|average|avg|mittelwert|median|min|max|minimum|maximum|std\w*|count):?"
)

_MEASURE = (
    r"(?:[°º0] ?[CFKR]|℃|℉|°|deg\.? ?[CFK]?|[CFK]|[%‰$€£¥]|pp[mbt][vw]?|pct|percent|pH|rpm|cP|cSt|API|NTU|Brix"
    r"|[mk]?bar|psi|atm|torr|[hkM]?Pa|(?:mm|in) ?(?:H2O|Hg|WC)|[kmMGµμun]?(?:g|m|l|W|Wh|J|V|A|Hz|S|N|Nm|mol|cal|t)"
    r"|cm|ft|in|k?lbs?|tons?|gal|bbl|[gl]pm|k?bpd|tp[hd]|[sa]?cf[mhd]|mm?scfd?|(?:mm)?btu|[NS]m|secs?|min|hr?|d|day"
    r"|(?:wt|vol|mol|mass)\.? ?%?)(?:\^?-?[123²³]|\(?[gad]\)?)?"
)
UNIT = _any(rf"(?:\w+ ?%|% ?\w+|(?:1|{_MEASURE})(?: ?[/·*] ?{_MEASURE})+|{_MEASURE})")

# Column names, as `key` gives them.
TIME_NAME = _any(
    r"(ip|iptrend|ipinput|event|sample|local|utc|source|server|start|log|record|unix|excel)?"
    r"(date|datum|data|fecha|time|zeit|uhrzeit|heure|hora|ora|tijd|tid|czas|tempo|temps|ts|dt|t|epoch|stamp|stempel"
    r"|punkt|string|horodatage|and|时间|日期|日時|время|дата)+(utc|local|gmt|s|ms|us|ns|sec|min|h|serial)?"
)
HOUR_NAME = _any(r"hour(ending|ofday)?|hr|stunde|heure|hora")
LATER_TIME_NAME = _any(r".*(sampl|lab|analy|result|probe|end|export|modif|creat).*")
COUNTER_NAME = _any(r"|unnamed\d*|(row|line|record|sample|obs|observation|scan|seq)?(|no|nr|num|number|id|index|idx)|n")
TAG_NAME = _any(
    r"(tag|point|item|signal|sensor|variable|parameter|channel|attribute|node|metric|var|field|(data)?source|pi(tag|point))(name|id|path)?"
    r"|(ip)?name|path|messstelle|etiqueta"
)
TYPED_VALUE_NAME = _any(r"(v|int|float|double|string|str|text|num|numeric|bool)?value(int|float|double|string|str)?")
VALUE_NAME = _any(
    rf"{TYPED_VALUE_NAME.pattern}|(ip|iptrend|ipinput|tag|var)value|val|reading|result|(mess)?wert|valeur|valor"
)
QUALITY_NAME = _any(
    r"(ip|iptrend|ipinput|opc|data|value|tag|parameter|archive|collection|deltav)?(quality|qualität|qstatus|status|qlevel)"
    r"(code|detail|flag)?|dataintegrity|validity|(is)?(good|valid|bad|questionable)|qual"
)
REMARK_NAME = _any(r"(remark|comment|note|annotation|description|message|bemerkung|kommentar)(s|en|e)?")
UNIT_NAME = _any(r"(ip)?(eng|engineering)?units?(ofmeasure|abbreviation)?|uom|eu|egu|einheit(en)?|unités?|unidade?s?")


def key(name: str) -> str:
    """A column name without case, punctuation or a bracketed remark."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=.)[(\[].*[)\]]$", "", unicodedata.normalize("NFKC", name))).lower()


def named(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.fullmatch(key(name)) is not None
