"""Write PDFs for the tests. Run as a script, it rewrites the samples in the skills' folders."""

from pathlib import Path

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

CHINESE_FONT = "STSong-Light"
pdfmetrics.registerFont(UnicodeCIDFont(CHINESE_FONT))

CONTRACT = """\
SUPPLY AGREEMENT
Contract No.: SA-2026-0147

This Agreement is made on 18 March 2026 between Example Instruments Ltd., a company
registered in England (the "Supplier"), and Sample Freight, Inc. (the "Customer").

1. Goods. The Supplier shall deliver 250 calibrated weighing platforms.
2. Term. This Agreement takes effect on 1 April 2026 and expires on 31 March 2027.
3. Price. A deposit of USD 10,000.00 is due on signature. The total price of the goods is
USD 128,500.00, payable within 30 days of each invoice.
4. Delivery address: Dock 4, 12 Specimen Road, Exampleton
5. Law. This Agreement is governed by the laws of England and Wales.

This is a sample. Both companies are fictional.
"""
CHINESE_CONTRACT = """\
设备采购合同
合同编号：CG-2026-0318

甲方（买方）：示例仪器有限公司
乙方（卖方）：样本物流有限公司

第一条 乙方向甲方供应电子台秤二百五十台。
第二条 本合同总价为人民币860,000.00元，含税。
第三条 付款方式：验收合格后三十日内银行转账。
第四条 交货地点：示例市样本路12号仓库
第五条 本合同自2026年4月1日起生效，有效期至2027年3月31日。
第六条 本合同适用中华人民共和国法律。

签订日期：2026年3月18日
本文件仅为样例，双方均为虚构。
"""
SAMPLES = {
    "contract/contract_field_extractor/sample_contract.pdf": [CONTRACT],
    "contract/contract_field_extractor/sample_contract_zh.pdf": [CHINESE_CONTRACT],
    "document/pdf2text/sample.pdf": ["Stock report\nThe warehouse holds 240 gauges.", "库存报告\n仓库现有量具240件。"],
}


def write_pdf(path, pages):
    canvas = Canvas(str(path), invariant=True)
    for page in pages:
        text = canvas.beginText(60, 780)
        for line in page.splitlines():
            is_latin = line.encode("cp1252", "ignore").decode("cp1252") == line
            text.setFont("Helvetica" if is_latin else CHINESE_FONT, 11, leading=18)
            text.textLine(line)
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()
    return str(path)


if __name__ == "__main__":
    for name, pages in SAMPLES.items():
        write_pdf(Path(__file__).parents[2] / "skills" / name, pages)
