//! A Deployment whose revision both sides have. Only its size, and what is outside its template, can change.

use super::{Capacity, Context, Parts};

pub fn resize(context: Context, parts: &Parts, capacity: &mut Capacity) {
    let lead = context.cluster.lead();
    // Where only config changes there are two parts, and they have one Deployment.
    let Some(part) = parts.iter().filter(|it| it.keeps_pods()).max_by_key(|it| it.role == lead) else {
        return;
    };
    let (running, is_equipped) = (part.live.map_or(0, |it| it.replicas), context.is_equipped(part));
    // Pods that an overtaken release took out of traffic have to be back in it before any other goes.
    let may_shrink = context.traffic.routed;
    let replicas = match part.full_size > running {
        true if is_equipped && !part.is_shrinking() => part.full_size,
        false if may_shrink => part.full_size,
        _ => running,
    };
    capacity.add(context, part, context.write(part, replicas, is_equipped), running == part.full_size);
}
