// SPDX-License-Identifier: GPL-2.0

//! What ibsa's cache holds for the destination, beside what the SA now says to the same questions.

use super::survey::Paths;
use crate::{
    cache_entry::CacheEntry, netlink::Attributes, options::Scope, uapi::Operation,
    why::facts::Cached,
};
use anyhow::Result;
use sa::{cache::Address, Lid, PKey};

/// With QoS on, each service has an entry, and each costs a request. The oldest are compared.
const MAX_ENTRIES: usize = 8;

/// Returns whether a caller that asks for `wanted` may have been served by an entry for `asked`.
fn overlap<T: PartialEq>(wanted: Option<T>, asked: Option<T>) -> bool {
    wanted.zip(asked).is_none_or(|(one, other)| one == other)
}

/// Returns the entries within `scope` for the port that has these `names` and this LID.
pub fn entries(
    paths: &mut Paths<'_>,
    names: &[Address],
    lid: Lid,
    scope: &Scope,
) -> Result<Vec<Cached>> {
    if !paths.client.has_module() {
        return Ok(Vec::new());
    }
    let own = paths.client.port.gid.guid;
    let is_it = |address: Address| {
        names.iter().any(|&name| match (address, name) {
            (Address::Gid(gid), Address::Gid(name)) => name.answers(gid) || gid.answers(name),
            _ => address == Address::Lid(lid),
        })
    };
    let question = |entry: CacheEntry| {
        let address = (entry.dgid().map(Address::Gid)).or(entry.dlid().map(Address::Lid))?;
        let asked = Scope {
            sgid: entry.sgid().map(|gid| gid.guid).filter(|&guid| guid != own),
            pkey: entry.pkey(),
            service_id: entry.service_id(),
            qos_class: entry.qos_class(),
        };
        let pkey = asked.pkey.or(entry.answer.ok().map(|path| path.pkey));
        // A stale entry serves only while the SA is silent, and it is not.
        let counts = is_it(address)
            && !entry.stale
            && asked.sgid.unwrap_or(own) == scope.sgid.unwrap_or(own)
            && overlap(scope.pkey.map(PKey::partition), pkey.map(PKey::partition))
            && overlap(scope.service_id, asked.service_id)
            && overlap(scope.qos_class, asked.qos_class);
        counts.then_some((entry.age_ms, address, asked, entry.answer.ok()))
    };
    let mut entries = Vec::new();
    (paths.client).for_each_reply(Operation::CacheGet, Attributes::default(), |message| {
        CacheEntry::new(&message).map(|entry| entries.extend(question(entry)))
    })?;
    entries.sort_by_key(|&(age_ms, ..)| age_ms);
    let compare = |(age_ms, address, asked, kept)| {
        Ok(Cached {
            address: match address {
                Address::Gid(gid) => gid.to_string(),
                Address::Lid(lid) => lid.to_string(),
            },
            age_ms,
            kept,
            present: paths.present(address, &asked)?,
        })
    };
    entries
        .into_iter()
        .rev()
        .take(MAX_ENTRIES)
        .map(compare)
        .collect()
}
