//! PersistentVolumeClaims, which can grow and cannot shrink.

use serde_json::Value;

const STORAGE: &str = "/spec/resources/requests/storage";

fn bytes(claim: &Value) -> Option<f64> {
    quantity(claim.pointer(STORAGE).filter(|_| claim["kind"] == "PersistentVolumeClaim")?)
}

pub(super) fn quantity(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let (text, base) = text.strip_suffix('i').map_or((text, 1000f64), |text| (text, 1024.0));
    let mut units = ['k', 'M', 'G', 'T', 'P', 'E'].into_iter().zip(1..).chain([('K', 1), ('m', -1)]);
    let (number, power) =
        units.find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power))).unwrap_or((text, 0));
    Some(number.parse::<f64>().ok()? * base.powi(power))
}

pub fn is_smaller_claim(claim: &Value, other: &Value) -> bool {
    bytes(claim).zip(bytes(other)).is_some_and(|(own, other)| own < other)
}

/// Or no release from before the claim grew could run again.
pub fn keep_claim_size(claim: &mut Value, live: &Value) {
    if is_smaller_claim(claim, live) {
        claim["spec"]["resources"]["requests"]["storage"] =
            live.pointer(STORAGE).cloned().unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_takes_the_larger_size_in_whatever_unit() {
        let claim = |size: &str| json!({"kind": "PersistentVolumeClaim", "spec": {"resources": {"requests": {"storage": size}}}});
        for (written, live, expected) in [
            ("1Gi", "2Gi", "2Gi"),
            ("2Gi", "1Gi", "2Gi"),
            ("1G", "1Gi", "1Gi"),
            ("1.5Gi", "1500Mi", "1.5Gi"),
            ("1e9", "2G", "2G"),
            ("900Ki", "1M", "1M"),
            ("large", "1Gi", "large"),
        ] {
            let mut own = claim(written);
            keep_claim_size(&mut own, &claim(live));
            assert_eq!(own, claim(expected));
        }
    }
}
