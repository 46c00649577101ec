#include <stdio.h>

#include "broker/record/egress_budget.h"
#include "tests/unit/support/unit.h"

static const struct gateway_event allowed = {GATEWAY_EVENT_ALLOWED, .port = 80, .host = "a.test"};

/* Uses up a quota altogether, with events like `event` that each name another host. */
static void exhaust(struct egress_budget *budget, struct gateway_event event)
{
    for (unsigned i = 0; i <= EGRESS_QUOTA; i++) {
        snprintf(event.host, sizeof event.host, "%u.test", i);
        assert_int_equal(egress_budget_spend(budget, &event), i < EGRESS_QUOTA);
    }
}

TEST(new_host_or_port_is_recorded_after_many_connections_to_another)
{
    struct egress_budget budget = {0};
    for (unsigned i = 0; i < EGRESS_QUOTA + 3; i++)
        assert_int_equal(egress_budget_spend(&budget, &allowed), i < EGRESS_QUOTA);
    struct gateway_event other = {GATEWAY_EVENT_ALLOWED, .port = 80, .host = "b.test"};
    assert_true(egress_budget_spend(&budget, &other));
    assert_false(egress_budget_spend(&budget, &other));
    other.port = 443;
    assert_true(egress_budget_spend(&budget, &other));
    assert_int_equal(egress_budget_renew(&budget), 4);
}

TEST(flood_of_one_kind_hides_no_event_of_another)
{
    struct egress_budget budget = {0};
    exhaust(&budget, (struct gateway_event){GATEWAY_EVENT_LOOKUP, .rule = "*.test"});
    exhaust(&budget, (struct gateway_event){GATEWAY_EVENT_LOOKUP});
    exhaust(&budget, (struct gateway_event){GATEWAY_EVENT_OPENED});
    exhaust(&budget, (struct gateway_event){GATEWAY_SECRET_USED});
    exhaust(&budget, (struct gateway_event){GATEWAY_SECRET_ROTATED});
    exhaust(&budget, allowed);
    for (uint32_t reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        exhaust(&budget, (struct gateway_event){GATEWAY_EVENT_DENIED, reason});
    assert_int_equal(egress_budget_renew(&budget), QUOTAS);
}

TEST(next_job_has_the_whole_budget)
{
    struct egress_budget budget = {0};
    for (int job = 0; job < 2; job++) {
        exhaust(&budget, allowed);
        assert_int_equal(egress_budget_renew(&budget), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_host_or_port_is_recorded_after_many_connections_to_another),
        cmocka_unit_test(flood_of_one_kind_hides_no_event_of_another),
        cmocka_unit_test(next_job_has_the_whole_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
