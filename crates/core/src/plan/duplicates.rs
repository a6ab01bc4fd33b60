//! Which Clusters name an API server that another named before them. Two would undo each other's writes.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// What is known of the server that a Cluster names.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    /// The UID of its `kube-system` namespace, when it last answered.
    pub id: Option<String>,
    /// The id of the server that it named before this one.
    pub previous_id: Option<String>,
    /// Its URL, and whatever else in the kubeconfig leads to it.
    pub address: Option<String>,
    /// When the Cluster was created, or was pointed at this server.
    pub since: Timestamp,
    /// Creation times have whole seconds. Within one, the lower is the earlier.
    pub order: (bool, u64),
}

impl Server {
    pub fn answered(&mut self, id: &str, now: Timestamp) {
        if let Some(before) = self.id.replace(id.into()).filter(|before| before != id) {
            (self.previous_id, self.since) = (Some(before), now);
        }
    }

    /// A known id stays until the new address answers, since that may lead to the same server.
    pub fn set_address(&mut self, address: Option<String>, now: Timestamp) {
        if self.id.is_none() && self.address != address {
            self.since = now;
        }
        self.address = address;
    }

    /// A Cluster that has never worked displaces none that has.
    fn repeats(&self, earlier: &Self) -> bool {
        match &self.id {
            Some(id) => earlier.id.as_ref() == Some(id),
            None => self.address.is_some() && self.address == earlier.address,
        }
    }
}

/// Each duplicate's name, with the name of the Cluster that is used instead.
pub fn find<'a>(clusters: impl IntoIterator<Item = (&'a String, &'a Server)>) -> BTreeMap<String, String> {
    let mut clusters = Vec::from_iter(clusters);
    clusters.sort_by_key(|(name, server)| (server.since, server.order, *name));
    let mut duplicates = BTreeMap::<String, String>::new();
    for (at, (name, server)) in clusters.iter().enumerate() {
        if let Some((earlier, _)) = clusters[..at].iter().find(|(_, earlier)| server.repeats(earlier)) {
            let first = duplicates.get(*earlier).unwrap_or(earlier).clone();
            duplicates.insert((*name).clone(), first);
        }
    }
    duplicates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Each word is a name, an id, an address and the second of creation. `-` is unknown.
    fn fleet(words: &str) -> BTreeMap<String, Server> {
        let cluster = |(order, word): (u64, &str)| {
            let part = |at: usize| Some(word[at..=at].to_owned()).filter(|it| it != "-");
            let since = at(word[3..].parse().unwrap());
            (
                word[..1].to_owned(),
                Server { id: part(1), previous_id: None, address: part(2), since, order: (false, order) },
            )
        };
        (0..).zip(words.split(' ')).map(cluster).collect()
    }

    fn in_words(fleet: &BTreeMap<String, Server>) -> String {
        Vec::from_iter(find(fleet).iter().map(|(name, first)| format!("{name}={first}"))).join(" ")
    }

    #[test]
    fn the_later_cluster_is_the_duplicate() {
        for (case, words, expected) in [
            ("two servers", "aXu1 bYv2", ""),
            ("one server at two addresses", "aXu2 bXv1", "a=b"),
            ("three", "aXu1 bXv2 cXw3", "b=a c=a"),
            ("within one second", "bXu1 aXu1", "a=b"),
            ("the later has never answered", "aXu1 b-u2", "b=a"),
            ("nor has the earlier", "a-u1 b-u2", "b=a"),
            ("only the later works", "a-u1 bXu2", ""),
            ("the address of a duplicate", "aXu1 bXv2 c-v3", "b=a c=a"),
            ("nothing is known", "a--1 b--2", ""),
            ("one address that has led to two servers", "aXu1 bYu2", ""),
        ] {
            assert_eq!(in_words(&fleet(words)), expected, "{case}");
        }
    }

    #[test]
    fn a_cluster_that_is_pointed_at_another_server_is_the_later_there() {
        // The Cluster a gets a new address, and the server X answers there.
        for (words, expected) in
            [("aYu1 bXv2", "a=b"), ("a-u1 bXv2", "a=b"), ("aXu1 bXv2", "b=a"), ("a-w1 bXv2", "b=a")]
        {
            let mut fleet = fleet(words);
            let a = fleet.get_mut("a").unwrap();
            a.set_address(Some("w".into()), at(8));
            a.answered("X", at(9));
            assert_eq!(in_words(&fleet), expected, "{words}");
        }
    }

    #[test]
    fn each_server_has_one_cluster_in_use_whatever_the_order_in_which_they_answer() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let words = ('a'..'g').map(|name| format!("{name}-{}{}", random.char('u'..'x'), random.u8(..3)));
            let unanswered = fleet(&Vec::from_iter(words).join(" "));
            let mut answered = unanswered.clone();
            for server in answered.values_mut() {
                server.answered(&server.address.clone().unwrap(), at(random.i64(5..9)));
            }
            let duplicates = find(&answered);
            assert_eq!(duplicates, find(&unanswered), "seed {seed}");
            for server in answered.values() {
                let in_use = answered
                    .iter()
                    .filter(|(name, it)| it.id == server.id && !duplicates.contains_key(*name));
                assert_eq!(in_use.count(), 1, "seed {seed}");
            }
        }
    }
}
