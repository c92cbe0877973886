from sidecar.cost import Bill, Prices, Request, bill, saving

PRICES = Prices(per_million=1000, cache_read=0.5, cache_write=2)
REQUESTS = [Request(100), Request(200, 100, pause_s=300), Request(150, 200, pause_s=301)]


def test_with_no_lifetime_what_is_shared_is_cached():
    assert bill(REQUESTS, PRICES) == Bill(sent=450, cached=250, largest=200, expiries=0, cost=525, amount=0.525)


def test_a_request_after_the_lifetime_pays_for_everything():
    assert bill(REQUESTS, PRICES, 300) == Bill(sent=450, cached=100, largest=200, expiries=1, cost=750, amount=0.75)


def test_a_loss_is_a_negative_saving():
    small, large, nothing = (bill([Request(tokens)], PRICES) for tokens in (100, 200, 0))
    assert (saving(small, large), saving(large, small), saving(small, nothing)) == (0.5, -1, None)
