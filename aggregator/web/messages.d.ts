// The fields that the page reads of the messages in proto/firstfault/v1, as JSON.

type Labels = Record<string, string>;

interface Sighting {
  path: string;
  line: number;
  printed_at?: string;
  zone_unknown?: boolean;
  read_at?: string;
}

interface Evidence {
  rank?: number;
  local_rank?: number;
  host?: string;
  attempt?: number;
  seen?: Sighting;
  context: string[];
  frame?: { file: string; line: number; function: string };
}

interface Finding extends Evidence {
  file?: string;
  line?: number;
  function?: string;
  condition?: string;
  message?: string;
  later_messages: string[];
  threads?: number;
  lines: number;
  dialect: string;
  block?: string;
  thread?: string;
  values: { type: string; text: string }[];
  launch?: { file?: string; line?: number; function?: string; kernel?: string; stream?: string };
  meaning?: string;
  advice?: string;
}

interface HostError extends Evidence {
  kind?: "DEVICE_ASSERT" | "GPU_FAULT" | "COLLECTIVE_TIMEOUT" | "PEER_LOST";
  text: string;
  torn?: boolean;
}

type Group = { ranks: number[]; processes: number; who: string; hosts: string[] } & (
  | { finding: Finding; error?: undefined }
  | { finding?: undefined; error: HostError }
);

interface Onset {
  who: string;
  group: number;
  seen?: Sighting;
}

interface Attempt {
  attempt: number;
  verdict: string;
  seen?: Sighting;
}

interface Coverage {
  silent_agents: number;
  silent_hosts: string[];
  gaps: { path: string; reason: string; count: number }[];
  summary: string;
}

interface JobReport {
  job_id: string;
  asserts: Finding[];
  errors: HostError[];
  warnings: Finding[];
  other_failures: HostError[];
  silent_ranks: number[];
  attempt?: number;
  world_size?: number;
  verdict: string;
  failures: Group[];
  victims: Group[];
  other_groups: Group[];
  warning_groups: Group[];
  timeline: Onset[];
  first?: string;
  history?: string;
  notes: string[];
  next_step?: string;
  attempts: Attempt[];
  coverage: Coverage;
  labels: Labels;
}

interface JobSummary {
  job_id: string;
  labels: Labels;
  updated_at: string;
  failed: boolean;
  failure?: string;
  alerts: number;
}

interface SiteSummary {
  file: string;
  line: number;
  condition: string;
  jobs: number;
  latest_job_id: string;
  first_seen: string;
  last_seen: string;
}

interface HostSummary {
  host: string;
  agents: {
    version: string;
    last_heard: string;
    state: "AGENT_STATE_LIVE" | "AGENT_STATE_SILENT" | "AGENT_STATE_CLOSED";
  }[];
  failed_jobs: number;
  lone_failed_jobs: number;
  lone_failure_sites: number;
  suspect: boolean;
}
