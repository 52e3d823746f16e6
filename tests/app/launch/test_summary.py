from app.launch.summary import describe, summarise

TRAFFIC = """\
ffec_requests_total{api="chat",status="2xx"} 2
ffec_requests_total{api="chat",status="4xx"} 1
ffec_requests_total{api="count_tokens",status="2xx"} 5
ffec_requests_total{api="other",status="4xx"} 1
ffec_estimated_tokens_total{kind="original"} 9000
ffec_removed_tokens_total{mode="live"} 1000
"""


def test_a_loss_is_reported_as_a_loss():
    dollars = """\
ffec_spent_dollars_total{kind="input"} 1.25
ffec_spent_dollars_total{kind="output"} 9
ffec_saved_dollars_total{cause="arrival"} 0.25
ffec_lost_dollars_total{cause="breakpoints"} 0.5
"""
    assert describe(summarise(TRAFFIC + dollars)) == [
        "2 requests, and 1 that failed or were cancelled; "
        "about 1,000 of 9,000 input tokens removed.",
        "input cost $1.2500, against about $1.0000 direct: $0.2500 lost (25.0%).",
    ]


def test_a_model_without_a_price_gets_no_dollars():
    tokens = """\
ffec_tokens_total{model="unpriced",kind="plain"} 8000
ffec_tokens_total{model="unpriced",kind="output"} 50
"""
    text = "\n".join(describe(summarise(TRAFFIC + tokens)))
    assert "8,000 input tokens went to a model without a price" in text
    assert "$" not in text
