# SPDX-License-Identifier: GPL-2.0
#
# For "promtool test rules". A sample stands for a minute. Where no alert is listed, none may fire.

rule_files:
  - alerts.yml

tests:
  - name: a port that loses its link alerts, and one without a cable does not
    input_series:
      - series: ibsa_port_state{device="mlx5_0",port="1",state="active"}
        values: 1x4 0x9
      - series: ibsa_port_state{device="mlx5_0",port="1",state="down"}
        values: 0x4 1x9
      - series: ibsa_port_state{device="mlx5_0",port="2",state="active"}
        values: 0x14
      - series: ibsa_port_state{device="mlx5_0",port="2",state="down"}
        values: 1x14
    alert_rule_test:
      - eval_time: 6m
        alertname: IbsaPortDown
      - eval_time: 7m
        alertname: IbsaPortDown
        exp_alerts:
          - exp_labels: {device: mlx5_0, port: 1, state: down, severity: critical}
            exp_annotations:
              summary: mlx5_0 port 1 has lost its link; check its cable and its switch

  - name: a port that stays in init alerts, and one that passes through does not
    input_series:
      - series: ibsa_port_state{device="mlx5_0",port="1",state="init"}
        values: 1x9
      - series: ibsa_port_state{device="mlx5_0",port="2",state="init"}
        values: 1x2 0x6
    alert_rule_test:
      - eval_time: 4m
        alertname: IbsaNoSubnetManager
      - eval_time: 5m
        alertname: IbsaNoSubnetManager
        exp_alerts:
          - exp_labels: {device: mlx5_0, port: 1, state: init, severity: critical}
            exp_annotations:
              summary: No subnet manager activates mlx5_0 port 1; start one

  - name: a silent SA alerts, but not during a failover or on a port that is down
    input_series:
      - series: ibsa_sa_contact{device="mlx5_0",port="1",contact="silent"}
        values: 0 1 1 0 1x9
      - series: ibsa_port_state{device="mlx5_0",port="1",state="active"}
        values: 1x13
      - series: ibsa_sa_contact{device="mlx5_0",port="2",contact="silent"}
        values: 1x13
      - series: ibsa_port_state{device="mlx5_0",port="2",state="active"}
        values: 0x13
    alert_rule_test:
      - eval_time: 2m
        alertname: IbsaSaSilent
      - eval_time: 5m
        alertname: IbsaSaSilent
      - eval_time: 6m
        alertname: IbsaSaSilent
        exp_alerts:
          - exp_labels: {device: mlx5_0, port: 1, contact: silent, severity: critical}
            exp_annotations:
              summary: The SA does not answer mlx5_0 port 1; check it with sminfo

  - name: old knowledge alerts, unless the SA is known to be silent
    input_series:
      - series: ibsa_sa_last_reply_age_seconds{device="mlx5_0",port="1"}
        values: 0+60x12
      - series: ibsa_sa_contact{device="mlx5_0",port="1",contact="silent"}
        values: 0x12
      - series: ibsa_sa_last_reply_age_seconds{device="mlx5_0",port="2"}
        values: 0+60x12
      - series: ibsa_sa_contact{device="mlx5_0",port="2",contact="silent"}
        values: 1x12
    alert_rule_test:
      - eval_time: 10m
        alertname: IbsaSaNotHeard
      - eval_time: 11m
        alertname: IbsaSaNotHeard
        exp_alerts:
          - exp_labels: {device: mlx5_0, port: 1, severity: warning}
            exp_annotations:
              summary: >-
                mlx5_0 port 1 has had no answer for 10 minutes;
                the SA says BUSY, or nothing runs "ibsa ports --ask"

  - name: subnet managers that take turns alert, and a failover or a link that flaps does not
    input_series:
      - series: ibsa_sm_lid{device="mlx5_0",port="1"}
        values: 1 8 1 8x5
      - series: ibsa_sm_lid{device="mlx5_0",port="2"}
        values: 1 0 1 0 1 8x3
    alert_rule_test:
      - eval_time: 2m
        alertname: IbsaSubnetManagerFlaps
      - eval_time: 6m
        alertname: IbsaSubnetManagerFlaps
        exp_alerts:
          - exp_labels: {device: mlx5_0, port: 1, severity: warning}
            exp_annotations:
              summary: mlx5_0 port 1 keeps getting another subnet manager; compare their logs

  - name: another listener alerts once for a host, and a service that is switched off does not
    input_series:
      - series: ibsa_local_service{device="mlx5_0",port="1",server="other"}
        values: 1x16
      - series: ibsa_local_service{device="mlx5_0",port="2",server="other"}
        values: 1x16
      - series: ibsa_local_service{device="mlx5_0",port="1",server="off",instance="b"}
        values: 1x16
    alert_rule_test:
      - eval_time: 14m
        alertname: IbsaNotServing
      - eval_time: 15m
        alertname: IbsaNotServing
        exp_alerts:
          - exp_labels: {server: other, severity: info}
            exp_annotations:
              summary: The kernel's ULPs do not get their paths from ibsa, whose local service is other

  - name: a file that is no longer written alerts
    input_series:
      - series: node_textfile_mtime_seconds{file="/metrics/ibsa.prom"}
        values: 0 60 120x9
      - series: node_textfile_mtime_seconds{file="/metrics/other.prom"}
        values: 0x11
    alert_rule_test:
      - eval_time: 7m
        alertname: IbsaMetricsStale
      - eval_time: 8m
        alertname: IbsaMetricsStale
        exp_alerts:
          - exp_labels: {file: /metrics/ibsa.prom, severity: warning}
            exp_annotations:
              summary: ibsa's metrics are old; check that the module is loaded and the collector runs
