"""Look up an order in the sample data beside this file."""

import json
from decimal import Decimal
from pathlib import Path

from skillpkg import SkillError

ORDERS = json.loads(Path(__file__).with_name("orders.json").read_bytes())


def run(order_id: str) -> dict[str, object]:
    order_id = order_id.strip().upper()
    order = ORDERS.get(order_id)
    if order is None:
        raise SkillError("ORDER_NOT_FOUND", f"there is no order `{order_id}`; ask the customer to check the number")
    total = sum(Decimal(item["unit_price"]) * item["quantity"] for item in order["items"])
    return {
        "order_id": order_id,
        **order,
        "total": str(total),
        "result_summary": f"Order {order_id}, for {total} {order['currency']}, is {order['status']}.",
    }
