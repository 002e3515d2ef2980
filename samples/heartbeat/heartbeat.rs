// SPDX-License-Identifier: GPL-2.0

//! Sends a heartbeat to a multicast group, and logs who answers.

#![forbid(unsafe_code)]

use ibsa::{Handle, Sa};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    client::{self, Attached},
    ud::{AddressHandle, Datagram, QueuePair, Sender, MULTICAST_QPN},
    worker::{Job, Queue, Worker},
};
use sa::{multicast::Join, Gid, Guid, PKey};

module! {
    type: Heartbeat,
    name: "heartbeat",
    description: "Sends a heartbeat to a multicast group, and logs who answers",
    license: "GPL",
}

const PORT: u32 = 1;
const QKEY: u32 = 0xbea7;
const GROUP: Gid = Gid::new(0xff12 << 48, Guid(0xbea7));
const PERIOD_MS: u32 = 1000;

struct Heartbeat {
    _client: client::Registration<Adapter>,
}

impl kernel::Module for Heartbeat {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let _client = client::Registration::new()?;
        Ok(Self { _client })
    }
}

/// Dropped when the adapter or the module goes.
struct Adapter {
    _timer: Pin<KBox<Worker<Beat>>>,
    /// Its callback owns the queue pair.
    _membership: Handle,
}

impl client::Client for Adapter {
    const NAME: &'static CStr = c"heartbeat";
    type Data = Self;

    fn add(device: Attached) -> Result<Self> {
        let port = device.port(PORT)?;
        let sa = Sa::of(port)?;
        // Until a subnet manager has been there, the default partition is in the first slot.
        let pkey_index = port.pkey_index(PKey::DEFAULT.0).unwrap_or(0);
        let receiver = KBox::new(receive, GFP_KERNEL)?;
        let mut queue_pair = QueuePair::new(device.clone(), PORT, pkey_index, QKEY, receiver)?;
        let sender = queue_pair.sender().clone();
        let ah = sender.empty_ah()?;

        // This runs once the port has joined, and again after each loss and each rejoin.
        let (join, group_ah) = (Join::new(GROUP).or_create(QKEY, PKey::DEFAULT), ah.clone());
        let _membership = sa.join(&join, move |news| {
            let ready = news.and_then(|(group, path)| {
                queue_pair.attach(GROUP.to_bytes(), group.mlid.0)?;
                path.apply_to(&group_ah)
            });
            if let Err(error) = ready {
                group_ah.clear();
                pr_info!("not in the group for now: {error:?}\n");
            }
        })?;

        let queue = Arc::new(Queue::new(c"heartbeat")?, GFP_KERNEL)?;
        let _timer: Pin<KBox<Worker<Beat>>> = KBox::pin_init(Worker::new(queue), GFP_KERNEL)?;
        _timer.start(Beat { sender, ah });
        Ok(Self {
            _timer,
            _membership,
        })
    }
}

struct Beat {
    sender: Sender,
    ah: AddressHandle,
}

impl Job for Beat {
    fn run(&mut self) -> Option<u32> {
        // Outside the group this fails, and the next beat tries again.
        let _ = self.sender.post(&self.ah, MULTICAST_QPN, b"beat");
        Some(PERIOD_MS)
    }
}

fn receive(sender: &Sender, datagram: &Datagram<'_>) {
    match datagram.payload {
        b"beat" => _ = sender.reply(datagram, b"alive"),
        b"alive" => pr_info!("LID {} is alive\n", datagram.slid()),
        _ => {}
    }
}
