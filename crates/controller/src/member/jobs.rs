//! Reads the result of a hook's or a check's Job.

use k8s_openapi::api::batch::v1::Job;

/// How a Job has ended, if it has. An error is the reason for its failure.
pub fn job_result(job: &Job) -> Option<Result<(), &str>> {
    let conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.filter(|it| it.status == "True").find_map(|it| match it.type_.as_str() {
        "Complete" => Some(Ok(())),
        "Failed" => Some(Err(it.reason.as_deref().unwrap_or("Failed"))),
        _ => None,
    })
}
