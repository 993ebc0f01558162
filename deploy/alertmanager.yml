route:
  receiver: on-call
  group_by: [alertname, workflow]

receivers:
  # Until it has a pagerduty_configs, slack_configs or webhook_configs, alerts only show in the UI.
  - name: on-call

inhibit_rules:
  - source_matchers: [alertname = OnetakeSloFastBurn]
    target_matchers: [alertname = OnetakeSloSlowBurn]
    equal: [workflow]
