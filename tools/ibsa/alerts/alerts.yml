# SPDX-License-Identifier: GPL-2.0
#
# Example alerting rules for the metrics of "ibsa stats --prometheus". They assume that
# "ibsa ports --ask" runs before it, about once a minute. The manual's page on monitoring has both.

groups:
  - name: ibsa
    rules:
      # A port without a cable has never been active.
      - alert: IbsaPortDown
        expr: >-
          ibsa_port_state{state="down"} == 1
          and ignoring (state) max_over_time(ibsa_port_state{state="active"}[1d]) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} has lost its link; check its cable and its switch"

      - alert: IbsaNoSubnetManager
        expr: ibsa_port_state{state=~"init|armed"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No subnet manager activates {{ $labels.device }} port {{ $labels.port }}; start one"

      - alert: IbsaSaSilent
        expr: >-
          ibsa_sa_contact{contact="silent"} == 1
          and ignoring (contact, state) ibsa_port_state{state="active"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The SA does not answer {{ $labels.device }} port {{ $labels.port }}; check it with sminfo"

      # The contact is only as new as the last reply.
      - alert: IbsaSaNotHeard
        expr: >-
          ibsa_sa_last_reply_age_seconds > 600
          unless ignoring (contact) ibsa_sa_contact{contact="silent"} == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.device }} port {{ $labels.port }} has had no answer for 10 minutes;
            the SA says BUSY, or nothing runs "ibsa ports --ask"

      # A failover is one change.
      - alert: IbsaSubnetManagerFlaps
        expr: changes((ibsa_sm_lid > 0)[30m:1m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} keeps getting another subnet manager; compare their logs"

      # One service covers all ports of a host.
      - alert: IbsaNotServing
        expr: max without (device, port) (ibsa_local_service{server=~"other|paused"}) == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The kernel's ULPs do not get their paths from ibsa, whose local service is {{ $labels.server }}"

      # The command fails without the module, which leaves the last file in place.
      - alert: IbsaMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?ibsa[.]prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: "ibsa's metrics are old; check that the module is loaded and the collector runs"
