"""Find named fields in a contract: under a label first, then in the wording that contracts usually use."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

import pdf_pages

Value = str | list[str] | None

HAN = r"[\u4e00-\u9fff]"
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
DAY = r"\d{1,2}(?:st|nd|rd|th)?"
HAN_DIGIT = r"[\d\u3007零一二三四五六七八九十]"
DATE = (
    rf"(?<!\d)(?:{DAY} (?:day of )?{MONTH},? \d{{4}}|{MONTH} {DAY},? \d{{4}}"
    r"|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
    rf"|{HAN_DIGIT}{{4}} ?年 ?{HAN_DIGIT}{{1,2}} ?月 ?{HAN_DIGIT}{{1,3}} ?日)(?!\d)"
)
NUMBER = r"(?<![\d.,])\d+(?:[,.]\d+)*(?: ?(?:million|billion|万|亿))?"
CURRENCY = r"(?:USD|EUR|GBP|CNY|RMB|JPY|HKD|CAD|AUD|CHF|SGD|INR)"
YUAN = r"(?:[美欧港日]?元)"
MONEY = (
    rf"(?:(?:{CURRENCY} ?[$€£¥]?|(?:US|HK)?[$€£¥\uffe5]|人民币) ?{NUMBER}(?: ?{YUAN})?"
    rf"|{NUMBER} ?(?:{CURRENCY}|dollars|euros|pounds|{YUAN})"
    r"|(?:人民币)?[壹贰叁肆伍陆柒捌玖拾][零壹贰叁肆伍陆柒捌玖拾佰仟万亿]{0,30}[元圆][零壹贰叁肆伍陆柒捌玖角分整]*)"
)
# Capitalised words and the small words between them, as in "the State of New York".
PROPER_NAME = r"(?-i:[A-Z][\w'\u2019-]*(?: (?:(?:of|and|the) ){0,2}[A-Z][\w'\u2019-]*){0,8})"
WORD = r"[A-Z0-9][\w&'\u2019-]*"
LEGAL_FORM = r"(?:Inc|Ltd|Co|Corp|L\.L\.C|L\.P|S\.A|B\.V|N\.V|Pty|Pte)\.|LLC|LLP|Inc|Ltd|plc"
PARTY = rf"(?-i:{WORD}(?:,? (?:{LEGAL_FORM})(?!\w)| (?:& |of )?{WORD}){{0,10}})"
# The second party follows the first at once, or after the first one's description.
BETWEEN = re.compile(rf"(?i:\bbetween):? (?:\(1\) )?({PARTY})(?:[,; ].{{0,300}}?[),;])?? (?i:and) (?:\(2\) )?({PARTY})")

NUMBERING = re.compile(
    r"^(?:\d+(?:\.\d+)+\.? (?![a-z])|\d+[.、．)](?!\d)|\d+ (?=.{1,60}[:：])"
    r"|[(（]\w{1,3}[)）]|第\w{1,4}条|[一二三四五六七八九十]+、)\s*"
)
LABELLED = re.compile(r"([^:：]{1,60})[:：](?!//)(.*)")
# Where a second label starts on the same line: after a wide gap, a semicolon or, in Chinese, any break.
NEXT_LABEL = re.compile(
    rf"(?:(?<=\S)\s{{2,}}|\t|; )(?=[A-Z][A-Za-z .]{{0,30}}:)|(?<!\s{HAN})[\s，；](?={HAN}{{2,8}}(?:（\w+）)?[:：])"
)
PARENTHESES = re.compile(r"[(（][^()（）]*[)）]")
FULL_LINE_COLUMNS = 72
OPENING_CHARACTERS = 3000


@dataclass(frozen=True)
class Field:
    labels: str
    """What the field may be called, in a request or a document; separated by `|`, the most exact first."""
    wording: tuple[str, ...] = ()
    """Patterns for running text, each with the value as its one group."""
    shape: str | None = None
    """The part of a labelled value to keep, when it has one."""


FIELDS = {
    "party_a": Field("party a|first party|甲方|甲方名称"),
    "party_b": Field("party b|second party|乙方|乙方名称"),
    "party_c": Field("party c|丙方|丙方名称"),
    "buyer": Field("buyer|purchaser|customer|client|买方|需方|委托方"),
    "seller": Field("seller|supplier|vendor|contractor|卖方|供方|受托方"),
    "contract_number": Field(
        "contract number|contract no|agreement number|agreement no|合同编号|合同号|协议编号",
        (r"\b(?:contract|agreement) (?:no\.?|number|#) ?([a-z/-]{0,20}\d[\w/-]*)",),
    ),
    "amount": Field(
        "contract amount|contract price|contract value|total amount|total price|合同金额|合同总金额|合同总价|合同价款"
        "|总金额|总价|amount|total|金额",
        (
            rf"\b(?:total|contract|purchase) (?:price|amount|value|fees?|sum|consideration)\b[^.;]{{0,120}}?({MONEY})",
            rf"(?:合同金额|总金额|总价|合同价款|总额)[^。；]{{0,40}}?({MONEY})",
        ),
        MONEY,
    ),
    "signing_date": Field(
        "signing date|date of signing|date signed|execution date|签订日期|签署日期|签约日期|签订时间|date|日期",
        (
            rf"\b(?:signed|executed|made|entered into|dated)(?: on| as of)?(?: this| the)? ({DATE})",
            rf"于 ?({DATE})[^。，]{{0,20}}?签[订署]",
        ),
        DATE,
    ),
    "effective_date": Field(
        "effective date|commencement date|start date|生效日期|起始日期",
        (
            rf"({DATE}),? \((?:the )?\W?effective date",
            rf"\b(?:effective|takes? effect|commences?|into (?:force|effect))(?: on| as of| from)? ({DATE})",
            rf"({DATE}) ?起?(?:正式)?生效",
            rf"(?:有效期|合同期限)为?[:：]?自 ?({DATE})",
        ),
        DATE,
    ),
    "expiry_date": Field(
        "expiry date|expiration date|end date|termination date|到期日期|到期日|终止日期",
        (
            rf"\b(?:(?:expires?|terminates?|ends?) on|(?:force|effect|continues?|valid) (?:until|through)) ({DATE})",
            rf"(?:有效期|合同期限)[^。；]{{0,30}}?至 ?({DATE})",
        ),
        DATE,
    ),
    "governing_law": Field(
        "governing law|applicable law|适用法律|管辖法律|法律适用",
        (
            rf"\bgoverned\b[^.;]{{0,80}}?\blaws? of (?:the )?({PROPER_NAME})",
            rf"\bgoverned by ({PROPER_NAME} law)\b",
            rf"(?:适用|受)({HAN}{{2,20}}?法律)",
        ),
    ),
    "payment_terms": Field(
        "payment terms|terms of payment|付款方式|支付方式|付款条件",
        (r"\b(?:payable|due|paid) (within [^.;]{1,120})",),
    ),
    "parties": Field("parties|合同双方|双方|当事人"),
    "dates": Field("dates|all dates|所有日期"),
}


def key(label: str) -> str:
    """A label without what varies in how it is written: case, width, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold())


FIELD_NAMES = {key(label): name for name, field in FIELDS.items() for label in [name, *field.labels.split("|")]}


def unwrap(text: str) -> str:
    """Join lines as prose: with a space, except between Chinese characters."""
    return re.sub(rf"(?<={HAN}) (?={HAN})", "", " ".join(text.split()))


def is_full(line: str) -> bool:
    """Whether a line seems to have run out of room in mid-sentence."""
    columns = len(line) + len(re.findall(HAN, line))
    return columns >= FULL_LINE_COLUMNS and not line.endswith(tuple(".;。；"))


def labelled_values(text: str) -> dict[str, str]:
    """The first value that is filled in under each label, by the label's key."""
    lines: list[str] = []
    for previous, line in pairwise(["", *map(str.strip, text.splitlines())]):
        awaits_value = previous.endswith((":", "：")) or (
            is_full(previous) and LABELLED.match(lines[-1][:FULL_LINE_COLUMNS])
        )
        if awaits_value and line and not LABELLED.match(line) and not NUMBERING.match(line):
            lines[-1] += f" {line}"
        else:
            lines.append(line)
    values: dict[str, str] = {}
    for line in lines:
        for cell in NEXT_LABEL.split(NUMBERING.sub("", line)):
            if (match := LABELLED.match(cell)) and key(match[2]):
                label, value = match[1], unwrap(match[2]).strip(" _;；。")
                # "甲方（买方）" answers to the whole label and to each of its two parts.
                for spelling in label, PARENTHESES.sub("", label), *PARENTHESES.findall(label):
                    values.setdefault(key(spelling), value)
    values.pop("", None)
    return values


class Contract:
    def __init__(self, text: str) -> None:
        self.labelled = labelled_values(text)
        self.prose = unwrap(text)

    def find(self, request: str) -> Value:
        name = FIELD_NAMES.get(key(request))
        if name is None:
            return self.labelled.get(key(request))
        if name == "dates":
            return list(dict.fromkeys(re.findall(DATE, self.prose, re.IGNORECASE))) or None
        if name == "parties":
            return self.parties() or None
        field = FIELDS[name]
        return (
            self.under_label(request, field)
            or self.under_any_label(field)
            or self.in_prose(field)
            or self.named_in_opening().get(name)
        )

    def under_label(self, label: str, field: Field) -> str | None:
        value = self.labelled.get(key(label))
        if value and field.shape:
            match = re.search(field.shape, value, re.IGNORECASE)
            # Words such as "on signature" are a value too, but an empty form such as "__年__月__日" is not.
            return match[0] if match else None if "__" in value else value
        return value

    def under_any_label(self, field: Field) -> str | None:
        return next(filter(None, (self.under_label(label, field) for label in field.labels.split("|"))), None)

    def in_prose(self, field: Field) -> str | None:
        matches = (re.search(pattern, self.prose, re.IGNORECASE) for pattern in field.wording)
        return next((match[1] for match in matches if match), None)

    def named_in_opening(self) -> dict[str, str]:
        match = BETWEEN.search(self.prose[:OPENING_CHARACTERS])
        return {"party_a": match[1], "party_b": match[2]} if match else {}

    def parties(self) -> list[str]:
        def labelled(*names: str) -> list[str]:
            return list(dict.fromkeys(filter(None, (self.under_any_label(FIELDS[name]) for name in names))))

        return (
            labelled("party_a", "party_b", "party_c")
            or list(self.named_in_opening().values())
            or labelled("buyer", "seller")
            or labelled("parties")
        )


def run(pdf_path: str, fields: list[str], ocr_mode: bool = False) -> dict[str, object]:
    document = pdf_pages.read(pdf_path, ocr=ocr_mode)
    contract = Contract(document.text)
    values = {name: contract.find(name) for name in fields}
    missing = [name for name, value in values.items() if value is None]
    summary = f"Found {len(values) - len(missing)} of {len(values)} fields."
    if missing:
        summary += f" Not found: {', '.join(missing)}."
    return {
        "fields": values,
        "missing": missing,
        "pages_without_text": document.pages_without_text,
        "result_summary": summary,
    }
