-- `entries` and `checkpoints` are the log. Tables in `private` are derived from it by derive.sql
-- and may change between releases; the views over them may only gain columns. Times are UTC.
create schema private;
create table private.format as select 1 as version;
create table private.logs (origin varchar, size bigint, root varchar);

create table entries (
    origin varchar, log_index bigint, kind varchar, leaf_hash varchar, body varchar
);
create table checkpoints (
    origin varchar, size bigint, root varchar, public_key varchar, note varchar
);

create table private.attempts (
    origin varchar, log_index bigint, run_id varchar, case_id varchar, git_commit varchar,
    git_tree varchar, started_at timestamp, recipe varchar, status varchar, seconds double,
    fingerprint varchar, failure varchar, error varchar, environment varchar, installed varchar,
    assets varchar, sources varchar, outputs varchar, exports varchar, log varchar,
    undeclared varchar, peak_memory bigint
);
create table private.recipes (origin varchar, log_index bigint, root varchar, recipe varchar);
create table private.files (
    origin varchar, log_index bigint, root varchar, name varchar, sha256 varchar, size bigint
);
create table private.outputs (
    origin varchar, log_index bigint, root varchar, name varchar, dtype varchar, shape bigint[],
    sha256 varchar, size bigint, elements bigint, nonfinite bigint
);
create table private.environments (
    origin varchar, log_index bigint, root varchar, environment_id varchar, facts json,
    packages json
);
create table private.packages (
    origin varchar, log_index bigint, root varchar, name varchar, version varchar
);
create table private.statements (
    origin varchar, log_index bigint, kind varchar, id varchar, public_key varchar,
    subject json, predicate json
);

create view runs as
select a.run_id, a.case_id, a.git_commit, a.git_tree, a.status, e.environment_id, a.started_at,
    a.seconds, a.failure, a.error, a.fingerprint, r.recipe, a.assets as assets_root,
    a.sources as sources_root, a.outputs as outputs_root, a.log as log_sha256,
    a.peak_memory, a.origin, a.log_index
from private.attempts a
left join private.environments e on e.origin = a.origin and e.root = a.environment
left join private.recipes r on r.origin = a.origin and r.root = a.recipe
where a.status != 'started' or not exists (
    select 1 from private.attempts b
    where b.origin = a.origin and b.run_id = a.run_id and b.status != 'started'
)
order by a.origin, a.log_index;

create view run_files as
select a.run_id, 'asset' as role, f.name, f.sha256, f.size
from private.attempts a join private.files f on f.origin = a.origin and f.root = a.assets
union all
select a.run_id, 'source', f.name, f.sha256, f.size
from private.attempts a join private.files f on f.origin = a.origin and f.root = a.sources
union all
select a.run_id, 'export', f.name, f.sha256, f.size
from private.attempts a join private.files f on f.origin = a.origin and f.root = a.exports;

create view run_undeclared as
select a.run_id, f.name, f.sha256, f.size
from private.attempts a join private.files f on f.origin = a.origin and f.root = a.undeclared;

create view run_outputs as
select a.run_id, o.name, o.dtype, o.shape, o.sha256, o.size, o.elements, o.nonfinite
from private.attempts a join private.outputs o on o.origin = a.origin and o.root = a.outputs;

create view run_packages as
select a.run_id, p.name, p.version, list_contains(json_keys(e.packages), p.name) as loaded
from private.attempts a
join private.packages p on p.origin = a.origin and p.root = a.installed
join private.environments e on e.origin = a.origin and e.root = a.environment;

create view environments as
select distinct environment_id, facts from private.environments;

create view acceptances as
select id as acceptance_id, predicate ->> 'case' as case_id,
    predicate ->> 'environment_id' as environment_id,
    case when json_exists(predicate, '$.roots') then 'accepted' else 'removed' end as action,
    predicate ->> 'commit' as git_commit, predicate ->> 'reason' as reason,
    cast(predicate ->> 'accepted_at' as timestamp) as accepted_at, public_key,
    predicate ->> '$.replaces[0]' as replaces,
    json_extract_string(predicate, '$.runs[*]') as run_ids,
    predicate ->> '$.roots.assets' as assets_root, predicate ->> '$.roots.outputs' as outputs_root,
    origin, log_index
from private.statements where kind = 'acceptance' order by origin, log_index;

create view attestations as
select id as attestation_id, predicate ->> 'commit' as git_commit, predicate ->> 'tree' as git_tree,
    cast(predicate ->> 'created_at' as timestamp) as created_at, public_key,
    json_extract_string(predicate, '$.runs[*].run') as run_ids, origin, log_index
from private.statements where kind = 'attestation' order by origin, log_index;

create view test_runs as
select predicate ->> 'commit' as git_commit,
    case when json_array_length(predicate, '$.problems') = 0 then 'passed' else 'failed' end as status,
    cast(predicate ->> 'clean' as boolean) as clean,
    cast(list_sum(cast(json_extract(predicate, '$.files.*') as bigint[])) as bigint) as tests,
    json_extract_string(predicate, '$.problems[*]') as problems,
    cast(predicate ->> 'created_at' as timestamp) as created_at, public_key, origin, log_index
from private.statements where kind = 'tests' order by origin, log_index;

create view receipts as
select id as receipt_id, predicate ->> 'repository' as repository,
    predicate ->> 'base' as base_commit, predicate ->> 'head' as head_commit,
    predicate ->> 'status' as status, cast(predicate ->> 'verified_at' as timestamp) as verified_at,
    public_key, predicate ->> 'policy_sha256' as policy_sha256,
    json_extract_string(predicate, '$.cases.*.runs[*]') as run_ids, predicate -> 'cases' as cases,
    subject as subjects, origin, log_index
from private.statements where kind = 'receipt' order by origin, log_index;

create view scores as
select body ->> 'benchmark_id' as benchmark_id, body ->> 'model_id' as model_id,
    body ->> 'metric_id' as metric_id, cast(body ->> 'value' as double) as value, origin, log_index
from entries where kind = 'score';
