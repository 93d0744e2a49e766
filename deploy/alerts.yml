# Example Prometheus rules. The thresholds suit the default --stale-after and --reap-every.
# Gauges come from the database and are the same on every replica, hence max() and not sum().
groups:
  - name: turnlog
    rules:
      # With no server to scrape, every rule below is silent.
      - alert: TurnlogDown
        expr: up{job="turnlog"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TurnlogDatabaseAway
        expr: turnlog_database_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database, and answers 503."

      - alert: TurnlogServerErrors
        expr: |
          sum(rate(turnlog_requests_total{status=~"5.."}[5m])) / sum(rate(turnlog_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: More than 1% of requests fail. The log has the cause.

      - alert: TurnlogReaperStopped
        expr: time() - max(turnlog_last_sweep_timestamp_seconds) > 120
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: No reaper has finished a sweep for minutes. A stale call now waits for its conversation's next turn.

      - alert: TurnlogSweepFailing
        expr: max(turnlog_last_sweep_failures) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The reaper cannot repair some conversations. Its log names them; run `turnlog verify`.

      - alert: TurnlogAnswersLate
        expr: max(turnlog_oldest_needed_answer_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A conversation has waited minutes for a worker. The console's Answers page names its agent.

      # This also fires where a later message has been answered since.
      - alert: TurnlogAnswerGivenUp
        expr: max(turnlog_recent_give_ups) > 0
        labels: {severity: ticket}
        annotations:
          summary: A worker gave an answer up within the last hour. The console's Answers page has the last error.

      - alert: TurnlogConversationsUnanswered
        expr: max(turnlog_given_up_conversations) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: A conversation has had no response since its answer was given up. Ask again, or cancel it.

      - alert: TurnlogCallStuck
        expr: max(turnlog_oldest_open_call_seconds{state!="waiting"}) > 1800
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A call has been open for half an hour, probably under a lease that is still renewed. See the console.

      - alert: TurnlogCallsUnsettled
        expr: max(turnlog_oldest_unsettled_call_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A tool may have run, and nobody has found out. List such calls with `turnlog calls --unsettled`.

      - alert: TurnlogBackgroundCallStuck
        expr: max(turnlog_oldest_background_call_seconds) > 86400
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A background call has had no output for a day. See `turnlog calls --state detached`.

      - alert: TurnlogWebhookBehind
        expr: max(turnlog_oldest_waiting_delivery_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A webhook's receiver is down or refuses an event. `turnlog webhooks list` shows which, and why.

      - alert: TurnlogCallsHanging
        expr: |
          sum(increase(turnlog_aborts_total{reason="hanging"}[15m])) > 20
          or max(increase(turnlog_sweep_aborts_total[15m])) > 20
        labels: {severity: ticket}
        annotations:
          summary: Many calls were left without an output. Workers may be dying in the middle of a turn.

      - alert: TurnlogLateOutputs
        expr: sum(increase(turnlog_late_outputs_total[1h])) > 10
        labels: {severity: ticket}
        annotations:
          summary: Tools finish after their calls were aborted. Wrap them in turns, or raise --stale-after.

      - alert: TurnlogSlowAppends
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(turnlog_request_seconds_bucket{operation="append"}[5m]))) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One append in a hundred takes more than half a second.
