"""Several aggregators on one PostgreSQL. tests/aggregator/ runs the store's suite on it too."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import grpc
import pytest
from harness import BIN, Daemon, append, assert_line, wait_for
from protocol import Sender, failure, observation, send
from services import Alertmanager, Postgres, Proxy, is_ready, metric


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


def fail_and_await_alert(cluster, rank):
    append(cluster.logs / "j.log", assert_line(prefix=f"[1,{rank}]<stderr>:"))
    wait_for(lambda: rank in posted_ranks(cluster), timeout=55)


def test_connections_that_go_silent_are_replaced(cluster, postgres):
    with closing(Proxy(postgres.port)) as proxy:
        aggregator = cluster.aggregator(
            db=postgres.url.replace(f":{postgres.port}", f":{proxy.port}")
        )
        cluster.agent(aggregator, cluster.logs)
        fail_and_await_alert(cluster, 0)
        assert aggregator.job("j")["failed_ranks"] == [0]
        proxy.forget()
        fail_and_await_alert(cluster, 1)
        assert aggregator.job("j")["failed_ranks"] == [0, 1]


def test_a_slow_statement_is_not_taken_for_silence(cluster, postgres):
    aggregator = cluster.aggregator(db=postgres.url)
    with ThreadPoolExecutor() as threads:
        threads.submit(postgres.sql, "BEGIN; LOCK coverage; SELECT pg_sleep(7); COMMIT")
        sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        wait_for(lambda: postgres.sql(sleeping) == "1")
        send(aggregator, coverage=[{"job_id": "j", "logs": [1]}])
    assert metric(aggregator, "commit_failures_total") == 0


def test_a_switchover_that_closes_no_connection_is_followed(cluster, postgres):
    with closing(Postgres(standby_of=postgres)) as standby:
        url = postgres.url.replace(
            f":{postgres.port}", f":{postgres.port},127.0.0.1:{standby.port}"
        )
        cluster.agent(cluster.aggregator(db=url), cluster.logs)
        fail_and_await_alert(cluster, 0)

        postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")
        postgres.sql("SELECT pg_reload_conf()")
        wait_for(lambda: postgres.sql("SHOW default_transaction_read_only") == "on")
        wait_for(lambda: standby.sql("SELECT count(*) FROM alerts") == "1")
        standby.sql("SELECT pg_promote()")
        fail_and_await_alert(cluster, 1)
        assert standby.sql("SELECT count(*) FROM alerts") == "2"


def test_an_agent_leaves_a_frozen_aggregator(cluster, postgres):
    both = [cluster.aggregator(db=postgres.url) for _ in range(2)]
    cluster.agent(SimpleNamespace(address=",".join(one.address for one in both)), cluster.logs)
    fail_and_await_alert(cluster, 0)
    spare, used = sorted(both, key=lambda one: metric(one, "agent_streams"))
    used.process.send_signal(signal.SIGSTOP)
    append(cluster.logs / "j.log", assert_line(prefix="[1,1]<stderr>:"))
    # Sooner than the 30 s that an agent grants an aggregator that is only busy.
    wait_for(lambda: metric(spare, "agent_streams") == 1, timeout=25)
    wait_for(lambda: spare.job("j")["failed_ranks"] == [0, 1])


def test_aggregators_raise_each_cause_once_and_resolve_a_large_job(cluster, postgres):
    manager = cluster.own(Alertmanager(cluster.folder, cluster.webhook.url))
    flags = ["--alert-on", "all", "--alertmanager", manager.url]
    both = [cluster.aggregator(*flags, db=postgres.url) for _ in range(2)]
    kill = {"row": "worker-exit", "role": "EXIT", "kind": "SIGNAL", "exit_code": -9}
    killed = [observation(f"j{job}", 0, evidence=[kill | {"blamed": True}]) for job in range(20)]
    for aggregator in both:
        send(aggregator, *killed)
    send(both[0], *(failure("large", rank, {"launcher_restart": 0}) for rank in range(1100)))
    wait_for(lambda: len(manager.firing()) == 1120, timeout=60)

    succeeded = {"row": "job-exit", "role": "EXIT", "impersonal": True, "exit_code": 0}
    send(both[1], observation("large", 0, {"launcher_restart": 1}, evidence=[succeeded]))
    wait_for(lambda: len(manager.firing()) == 20, timeout=60)
    assert sum(metric(aggregator, "alerts_total") for aggregator in both) == 1120
