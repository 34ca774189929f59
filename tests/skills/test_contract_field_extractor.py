import pytest

from catalog import SKILLS

skill = SKILLS["contract_field_extractor"]

ENGLISH = {
    "contract_number": "SA-2026-0147",
    "party_a": "Example Instruments Ltd.",
    "party_b": "Sample Freight, Inc.",
    "signing_date": "18 March 2026",
    "expiry_date": "31 March 2027",
    "dates": ["18 March 2026", "1 April 2026", "31 March 2027"],
    "payment_terms": "within 30 days of each invoice",
    "合同金额": "USD 128,500.00",
}
CHINESE = {
    "contract_number": "CG-2026-0318",
    "parties": ["示例仪器有限公司", "样本物流有限公司"],
    "seller": "样本物流有限公司",
    "生效日期": "2026年4月1日",
    "expiry_date": "2027年3月31日",
    "governing_law": "中华人民共和国法律",
    "payment_terms": "验收合格后三十日内银行转账",
}
LONG_SCOPE = "Scope: design, build and test of the weighing line, together with the training of its\noperators"


@pytest.mark.parametrize(("path", "fields"), [("sample_contract.pdf", ENGLISH), ("sample_contract_zh.pdf", CHINESE)])
def test_samples(path, fields):
    assert skill.call(pdf_path=path, fields=list(fields))["fields"] == fields


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("NOTICE PERIOD :  60 days", "notice_period", "60 days"),
        ("Notice period:\n60 days", "Notice period", "60 days"),
        ("Notice period:\nTerritory: Europe", "Notice period", None),
        ("Notice period: ________\nNotice period: 60 days", "Notice period", "60 days"),
        ("Buyer: Alpha LLC     Seller: Beta GmbH", "parties", ["Alpha LLC", "Beta GmbH"]),
        ("Portal: https://example.com/a", "portal", "https://example.com/a"),
        ("Fee (net): EUR 5", "Fee (net)", "EUR 5"),
        (LONG_SCOPE, "scope", LONG_SCOPE.removeprefix("Scope: ").replace("\n", " ")),
        ("Territory: Europe", ".*", None),
        ("甲方：甲示例公司 乙方：乙示例公司", "parties", ["甲示例公司", "乙示例公司"]),
        ("甲 方：甲示例公司", "甲方", "甲示例公司"),
        ("甲方（卖方）：甲示例公司\n乙方（买方）：乙示例公司", "buyer", "乙示例公司"),
        ("三、合同金额：人民币壹拾贰万元整（含税）", "amount", "人民币壹拾贰万元整"),
        ("合同总金额为 12.5 万元。", "amount", "12.5 万元"),
        ("签订日期：____年__月__日", "signing_date", None),
        ("双方于二\u3007二六年三月十八日在示例市签订本合同。", "签订日期", "二\u3007二六年三月十八日"),
        ("by and between Alpha & Sons LLC and Beta Co., Ltd.", "parties", ["Alpha & Sons LLC", "Beta Co., Ltd."]),
        ('BETWEEN: (1) Alpha plc ("A"); and (2) Beta B.V. ("B")', "parties", ["Alpha plc", "Beta B.V."]),
        ("between Alpha LLC and Beta GmbH", "seller", None),
        ("Disputes between the parties go to court.", "parties", None),
        ('as of January 5, 2026 (the "Effective Date")', "effective_date", "January 5, 2026"),
        ("Effective Date: on signature", "effective_date", "on signature"),
        ("executed on the 3rd day of May, 2026", "signing_date", "3rd day of May, 2026"),
        ("It remains in force until 2027-12-31.", "expiry_date", "2027-12-31"),
        ("Late fee: $50\nThe purchase price is $1.2 million.", "amount", "$1.2 million"),
        ("A late payment costs $50.", "amount", None),
        ("governed by the\nlaws of the State of New York, without regard", "governing_law", "State of New York"),
        ("This deed is governed by English law.", "governing_law", "English law"),
    ],
)
def test_wording(pdf, text, field, value):
    data = skill.call(pdf_path=pdf(text), fields=[field])
    assert data["fields"] == {field: value}
    assert data["missing"] == ([] if value else [field])


def test_later_pages_are_read_and_empty_ones_reported(pdf):
    data = skill.call(pdf_path=pdf("Cover", "", "Total price: GBP 900"), fields=["amount"])
    assert data == {"fields": {"amount": "GBP 900"}, "missing": [], "pages_without_text": [2]}
