"""Track an order's parcel in the sample data beside this file, whose events are kept oldest first."""

import json
from pathlib import Path

from skillpkg import SkillError

SHIPMENTS = json.loads(Path(__file__).with_name("shipments.json").read_bytes())


def run(order_id: str) -> dict[str, object]:
    order_id = order_id.strip().upper()
    shipment = SHIPMENTS.get(order_id)
    if shipment is None:
        raise SkillError("SHIPMENT_NOT_FOUND", f"nothing was sent for `{order_id}`; `order_query` gives its status")
    latest = shipment["events"][-1]
    status = latest["status"].replace("_", " ")
    return {
        "order_id": order_id,
        **shipment,
        "status": latest["status"],
        "location": latest["location"],
        "result_summary": f"The parcel of {order_id} is {status} ({latest['location']}, {latest['time']}).",
    }
