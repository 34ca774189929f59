"""Look up an order in the sample data beside this file, with the sums that a model should not work out itself."""

import json
from decimal import Decimal
from pathlib import Path

from skillpkg import SkillError

ORDERS = json.loads(Path(__file__).with_name("orders.json").read_bytes())


def run(id: str) -> dict[str, object]:
    number = id.strip().upper()
    order = ORDERS.get(number)
    if order is None:
        raise SkillError("ORDER_NOT_FOUND", f"there is no order `{number}`; ask the customer to check the number")
    items = [{**item, "line_total": str(Decimal(item["unit_price"]) * item["quantity"])} for item in order["items"]]
    total = sum(Decimal(item["line_total"]) for item in items)
    return {
        "order_id": number,
        **order,
        "items": items,
        "item_count": sum(item["quantity"] for item in items),
        "total": str(total),
        "has_shipment": order["status"] in ("shipped", "delivered"),
        "result_summary": f"Order {number} of {order['placed_on']}, {total} {order['currency']}, is {order['status']}.",
    }
