"""Several aggregators on one PostgreSQL. tests/aggregator/ runs the store's suite on it too."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest
from harness import BIN, Daemon, wait_for
from protocol import Sender, failure, send
from services import Postgres, is_ready, metric


@pytest.fixture
def postgres():
    with closing(Postgres()) as started:
        yield started


def posted_ranks(cluster):
    return sorted(alert["rank"] for post in cluster.webhook.posts for alert in post["alerts"])


def test_aggregators_start_together_share_everything_and_deliver_once(cluster, postgres):
    url = postgres.url.replace("@", ":s3cret@")
    with ThreadPoolExecutor() as threads:
        group = list(threads.map(lambda _: cluster.aggregator(db=url), range(3)))
        command = [BIN / "firstfault", "watch", "--json", "--aggregator", group[2].address]
        watch = cluster.own(Daemon(command, cluster.folder / "watch.log"))
        wait_for(lambda: "watching" in watch.log())

        def send_all(aggregator):
            with Sender(aggregator, aggregator.address) as sender:
                for rank in range(100):
                    sender.send(failure("a\0b", rank + 100, file="\0"), failure("j", rank))

        list(threads.map(send_all, group[:2]))

    for aggregator in group:
        assert aggregator.job("j")["failed_ranks"] == list(range(100))
        assert "s3cret" not in aggregator.log()
    wait_for(lambda: watch.log().count("}\n") == 200)
    watched = [json.loads(line)["rank"] for line in watch.log().splitlines() if line[0] == "{"]
    cluster.wait_for_alerts(200)
    assert sorted(watched) == posted_ranks(cluster) == list(range(200))


def test_another_aggregator_takes_over_delivery(cluster, postgres):
    cluster.webhook.status = 503
    first = cluster.aggregator(db=postgres.url)
    send(first, failure("j", 0))
    failures = 'delivery_failures_total{destination="webhook"}'
    wait_for(lambda: metric(first, failures))
    second = cluster.aggregator(db=postgres.url)
    wait_for(lambda: metric(second, 'alerts_pending{destination="webhook"}') == 1)
    assert metric(second, failures) == 0

    first.kill()
    cluster.webhook.status = 200
    send(second, failure("j", 1))
    cluster.wait_for_alerts(2)
    assert posted_ranks(cluster) == [0, 1]


def test_nothing_is_acknowledged_while_the_database_is_away(cluster, postgres):
    aggregator = cluster.aggregator(db=postgres.url)
    with Sender(aggregator) as busy, Sender(aggregator, "idle") as idle:
        busy.send(failure("j", 0))
        idle.send()
        postgres.kill()
        wait_for(lambda: not is_ready(aggregator))
        busy.outbox.put(busy.encode(failure("j", 1)))
        idle.outbox.put(idle.encode())
        for sender in (busy, idle):
            with pytest.raises(grpc.RpcError) as error:
                next(sender.acknowledgements)
            assert error.value.code() == grpc.StatusCode.UNAVAILABLE
    result = aggregator.cli("job", "j")
    assert result.returncode == 1 and "cannot use the database" in result.stderr

    postgres.start()
    wait_for(lambda: is_ready(aggregator))
    assert aggregator.job("j")["failed_ranks"] == [0]
    send(aggregator, failure("j", 1))
    assert sorted(alert["rank"] for alert in cluster.wait_for_alerts(2)) == [0, 1]
