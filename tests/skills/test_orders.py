from decimal import Decimal

import pytest

from catalog import SKILLS

orders, shipments = SKILLS["order_query"], SKILLS["shipment_track"]


def test_a_total_is_exact():
    assert orders.call(order_id="ORD-1004")["total"] == "3.30"


@pytest.mark.parametrize("skill", [orders, shipments], ids=lambda skill: skill.name)
def test_case_and_stray_spaces_do_not_matter(skill):
    assert skill.call(order_id=" ord-1001 ") == skill.call(order_id="ORD-1001")


@pytest.mark.parametrize("order_id", orders.module.ORDERS)
def test_the_two_skills_agree(order_id):
    status = orders.call(order_id=order_id)["status"]
    if status in ("shipped", "delivered"):
        shipment = shipments.call(order_id=order_id)
        assert (shipment["status"] == "delivered") == (status == "delivered")
        assert shipment["events"] == sorted(shipment["events"], key=lambda event: event["time"])
    else:
        assert shipments.error(order_id=order_id) == "SHIPMENT_NOT_FOUND"


@pytest.mark.parametrize("order_id", orders.module.ORDERS)
def test_the_replacement_answers_all_that_the_old_skill_does(order_id):
    old, new = orders.call(order_id=order_id), SKILLS["order_lookup"].call(id=order_id)
    assert sum(Decimal(item.pop("line_total")) for item in new["items"]) == Decimal(old["total"])
    assert all(new[key] == old[key] for key in old.keys() - {"result_summary"})
    assert new["has_shipment"] == (order_id in shipments.module.SHIPMENTS)
