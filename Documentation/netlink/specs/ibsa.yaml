# SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause)
---
name: ibsa
protocol: genetlink
uapi-header: rdma/ibsa.h
doc: >-
  What the InfiniBand SA client knows, and questions to the SA. A caller sees
  the adapters that its network namespace may use. The replies to a request are in
  the socket when sendmsg() returns, but for the later parts of a dump. A signal
  interrupts a wait, and that request gets no reply and no ack.

  A request that needs CAP_NET_ADMIN is served as its sender returns to user
  space, outside generic netlink's lock, so its wait for the SA holds up nobody
  else. It holds the module meanwhile, and ends if the adapter goes. Later
  requests to this family in the same system call follow in order, up to 8192 in
  all, and further ones get ENOBUFS. What generic netlink refuses by itself, and
  requests to other families, are answered before them.

definitions:
  -
    name: contact
    type: enum
    entries: [unconfirmed, answering, silent]
  -
    name: notices
    type: enum
    entries: ["off", unavailable, pending, subscribed, failed]
  -
    name: server
    type: enum
    entries: ["off", ibsa, other, paused]
  -
    name: confirmer
    type: enum
    entries: [sa, peer, peer-alone]
  -
    name: event
    type: enum
    entries: [port-active, port-error, lid-change, pkey-change, sm-change,
      reregister, notice, invalidate]
  -
    name: counter
    type: enum
    entries: [queries, shared, rejected, cancelled, expired, requests, retries,
      replies, timeouts, busy, redirects, send-errors, malformed, foreign, hits,
      stale-hits, misses, invalidated, evicted, notices, notices-dropped,
      port-events, latency-us, local-served, local-declined, local-missed,
      from-table, saved, peer-confirmed, peer-silent, found-wrong]

attribute-sets:
  -
    name: ibsa
    attributes:
      -
        name: device
        type: string
      -
        name: port
        type: u32
      -
        name: timeout-ms
        type: u32
        doc: How long to wait for the SA, 1 to 60000. The default is 5000.
      -
        name: dgid
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: dlid
        type: u16
      -
        name: sgid
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
        doc: The source. In a request, an alias of the port.
      -
        name: pkey
        type: u16
      -
        name: service-id
        type: u64
      -
        name: qos-class
        type: u16
      -
        name: grh
        type: flag
        doc: A GRH is forced, present, or required by the port.
      -
        name: state
        type: u8
        doc: PortState, as in PortInfo.
      -
        name: gid
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: lid
        type: u32
      -
        name: lmc
        type: u8
      -
        name: sm-lid
        type: u32
      -
        name: sm-sl
        type: u8
      -
        name: opa
        type: flag
        doc: The port is an OPA one.
      -
        name: contact
        type: u8
        enum: contact
      -
        name: class-port-info
        type: binary
        doc: The SA's ClassPortInfo, in wire format.
      -
        name: notices
        type: u8
        enum: notices
      -
        name: cached
        type: u32
        doc: Entries in the path cache.
      -
        name: waiting
        type: u32
        doc: Calls that wait for the SA.
      -
        name: counters
        type: binary
        sub-type: u64
        doc: A value for each entry of the enum counter. Later versions append.
      -
        name: latency
        type: binary
        sub-type: u64
        doc: >-
          Bucket i counts the round trips of at most 2^(i + 4) us that no
          earlier one does. The last counts all others.
      -
        name: path
        type: binary
        doc: A PathRecord, in wire format.
      -
        name: error
        type: u32
        doc: A positive errno in place of a result.
      -
        name: stale
        type: flag
        doc: The path is past its lifetime, or older than a port event.
      -
        name: age-ms
        type: u32
      -
        name: hits
        type: u32
        doc: Approximate.
      -
        name: count
        type: u32
      -
        name: sl
        type: u8
      -
        name: rate
        type: u8
        doc: A rate code.
      -
        name: path-bits
        value: 34
        type: u8
      -
        name: pkey-index
        type: u16
      -
        name: sgid-index
        type: u8
      -
        name: sources
        type: binary
        doc: GIDs, back to back.
      -
        name: destinations
        type: binary
        doc: GIDs, back to back.
      -
        name: failover
        type: flag
        doc: Find a primary and an alternate path.
      -
        name: member
        type: binary
        doc: An MCMemberRecord, in wire format.
      -
        name: mask
        type: u64
        doc: A component mask.
      -
        name: held
        type: flag
        doc: The membership was made through this family.
      -
        name: guid
        type: u64
      -
        name: restoring
        type: flag
        doc: The alias is being registered again.
      -
        name: node-type
        type: u8
      -
        name: description
        type: binary
        doc: Up to 64 bytes from the fabric, which need not be text.
      -
        name: attribute
        type: u16
        doc: An SA attribute ID.
      -
        name: record
        type: binary
        doc: A record in wire format, of up to 200 bytes in a request.
      -
        name: event
        type: u8
        enum: event
      -
        name: notice
        type: binary
        doc: A Notice, in wire format.
      -
        name: local-service
        type: u8
        enum: server
        doc: Who answers the path queries of the kernel's own SA client.
      -
        name: hold-s
        type: u32
        doc: |
          For how long peers confirm the paths in place of the SA, at most
          43200. In a reply, the time that is left.
      -
        name: last-reply-ms
        type: u64
        doc: >-
          How long ago an SA last answered a request of the port, other than
          with BUSY or a redirection. Absent if none has.
      -
        name: confirmed-by
        type: u8
        enum: confirmer
        doc: Who last confirmed a cached path, age-ms ago.

operations:
  list:
    -
      name: port-get
      doc: List the ports that have an SA.
      attribute-set: ibsa
      dump:
        reply:
          attributes: [device, port, state, gid, lid, lmc, sm-lid, sm-sl, grh,
            opa, contact, class-port-info, notices, cached, waiting, counters,
            latency, local-service, hold-s, last-reply-ms]
    -
      name: path-get
      doc: Get the path to dgid or dlid.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, dgid, dlid, sgid, pkey,
            service-id, qos-class]
        reply:
          attributes: [path, stale]
    -
      name: ah-get
      doc: Get the address handle attributes for dgid or dlid.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, dgid, dlid, sgid, pkey,
            service-id, qos-class, grh]
        reply:
          attributes: [path, stale, dlid, sl, rate, path-bits, pkey-index, grh,
            sgid-index]
    -
      name: cache-get
      doc: List the cached queries (mask, record), each with its path or error.
      attribute-set: ibsa
      dump:
        request:
          attributes: [device, port]
        reply:
          attributes: [mask, record, path, error, stale, confirmed-by, age-ms,
            hold-s, hits]
    -
      name: cache-flush
      doc: Forget the paths to one port, or all.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, dgid, dlid]
        reply:
          attributes: [count]
    -
      name: cache-prefetch
      doc: Cache the path to dgid or dlid, or else to every port.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, dgid, dlid, sgid, pkey,
            service-id, qos-class, hold-s]
        reply:
          attributes: [count]
    -
      name: multipath-get
      doc: Find at most count paths for each source and destination.
      attribute-set: ibsa
      flags: [admin-perm]
      dump:
        request:
          attributes: [device, port, timeout-ms, sources, destinations, count,
            failover, sgid, pkey, service-id, qos-class, grh]
        reply:
          attributes: [sgid, dgid, error, path, stale, dlid, sl, rate,
            path-bits, pkey-index, grh, sgid-index]
    -
      name: mcast-get
      doc: List the memberships.
      attribute-set: ibsa
      dump:
        request:
          attributes: [device, port]
        reply:
          attributes: [gid, held, member, error]
    -
      name: mcast-join
      doc: Be a member until mcast-leave.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, member, mask]
        reply:
          attributes: [member]
    -
      name: mcast-leave
      doc: End a membership that mcast-join made.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, gid]
    -
      name: alias-get
      doc: List the aliases that are kept registered.
      attribute-set: ibsa
      dump:
        request:
          attributes: [device, port]
        reply:
          attributes: [gid, sgid-index, restoring]
    -
      name: alias-add
      doc: Register an alias, which the SM assigns if guid is absent.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, guid]
        reply:
          attributes: [gid, sgid-index]
    -
      name: alias-del
      doc: Delete an alias.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, guid]
    -
      name: lookup-get
      doc: Find out who is behind dgid or dlid.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms, dgid, dlid]
        reply:
          attributes: [gid, lid, lmc, node-type, description]
    -
      name: lookup-prefetch
      doc: Find out who is behind every LID.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms]
        reply:
          attributes: [count]
    -
      name: table-get
      doc: Send a GetTable, whose reply is never cached.
      attribute-set: ibsa
      flags: [admin-perm]
      dump:
        request:
          attributes: [device, port, timeout-ms, attribute, mask, record]
        reply:
          attributes: [record]
    -
      name: event-ntf
      doc: A port event, a notice or an invalidation.
      attribute-set: ibsa
      mcgrp: monitor
      event:
        attributes: [device, port, event, notice, dgid, dlid, count]
    -
      name: class-port-info-get
      doc: Ask the SA for its ClassPortInfo, which shows whether it answers now.
      attribute-set: ibsa
      flags: [admin-perm]
      do:
        request:
          attributes: [device, port, timeout-ms]
        reply:
          attributes: [class-port-info]

mcast-groups:
  list:
    -
      name: monitor
