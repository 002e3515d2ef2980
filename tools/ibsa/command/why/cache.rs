// SPDX-License-Identifier: GPL-2.0

//! What ibsa's cache holds for the destination, beside what the SA now says to the same questions.

use super::survey::Paths;
use crate::{
    netlink::Attributes,
    options::Scope,
    uapi::{self, Operation},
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
    let own = paths.client.port.gid.guid;
    let is_it = |address: Address| {
        names.iter().any(|&name| match (address, name) {
            (Address::Gid(gid), Address::Gid(name)) => name.answers(gid) || gid.answers(name),
            _ => address == Address::Lid(lid),
        })
    };
    let question = |entry: &Attributes| {
        let by_gid = entry.get(uapi::DGID).map(Address::Gid);
        let address = by_gid.or(entry.get(uapi::DLID).map(Address::Lid))?;
        let asked = Scope {
            sgid: entry
                .get(uapi::SGID)
                .map(|gid| gid.guid)
                .filter(|&guid| guid != own),
            pkey: entry.get(uapi::PKEY),
            service_id: entry.get(uapi::SERVICE_ID),
            qos_class: entry.get(uapi::QOS_CLASS),
        };
        let pkey = asked.pkey.or(entry.get(uapi::PATH).map(|path| path.pkey));
        // A stale entry serves only while the SA is silent, and it is not.
        let counts = is_it(address)
            && !entry.has(uapi::STALE)
            && asked.sgid.unwrap_or(own) == scope.sgid.unwrap_or(own)
            && overlap(scope.pkey.map(PKey::partition), pkey.map(PKey::partition))
            && overlap(scope.service_id, asked.service_id)
            && overlap(scope.qos_class, asked.qos_class);
        counts.then_some((
            entry.get(uapi::AGE_MS)?,
            address,
            asked,
            entry.get(uapi::PATH),
        ))
    };
    let all = paths
        .client
        .request(Operation::CacheGet, Attributes::default())?;
    let mut entries = Vec::from_iter(all.iter().filter_map(question));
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
