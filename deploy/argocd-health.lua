-- Argo CD's health of a Release or an Application of baton.dev.
local healths = {
  Complete = "Healthy",
  -- An old Release has done its work. An Application's template is not what serves.
  Superseded = obj.kind == "Application" and "Degraded" or "Healthy",
  WaitingForCommand = "Suspended",
  Blocked = "Suspended",
  Invalid = "Degraded",
  IncumbentUnhealthy = "Degraded",
  ContenderUnhealthy = "Degraded",
  ClusterUnreachable = "Degraded",
  Degraded = "Degraded",
  Aborted = "Degraded",
}
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation or status.phase == nil then
  return { status = "Progressing", message = "Baton has yet to see this change." }
end
return { status = healths[status.phase] or "Progressing", message = status.message }
