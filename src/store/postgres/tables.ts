/** The tables and functions, as the steps that build them. A step that has been released is never changed. */

// Rows that are rewritten all the time leave room in their page, so that an update touches no index and the old
// version is cleared without a vacuum. Autovacuum comes by the number of dead rows, however large a table has grown.
const REWRITTEN = "fillfactor = 70";
const VACUUMED = "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 2000";
// Giving pages back takes a lock that stops commits, and these tables would only take the pages again.
const SMALL = `${VACUUMED}, vacuum_truncate = false, fillfactor = 50`;

const TABLES = `
  -- The head changes with every commit, so it shares the row that holds the position.
  create table sessions (
    id bigint generated always as identity, position bigint not null, key text collate "C" primary key, head text
  ) with (${REWRITTEN}, ${VACUUMED});
  create table hot (
    session bigint, name text collate "C", value text not null, primary key (session, name)
  ) with (fillfactor = 90, ${VACUUMED});
  create table cold (
    session bigint, name text collate "C", value text not null, primary key (session, name)
  ) with (${VACUUMED});
  -- A key that is too long for an index continues in "rest", and "digest" then tells it from its neighbours.
  create table entries (
    key text collate "C", digest text collate "C", rest text collate "C" not null, value text not null,
    primary key (key, digest)
  ) with (${VACUUMED});
  create table wakeups (
    session bigint primary key, due_at float8 not null, shard int not null, key text not null
  ) with (${SMALL});
  create index wakeups_due on wakeups (due_at);
  create table fences (shard int primary key, epoch bigint not null, fence text not null) with (${SMALL});
  create table leases (field text collate "C" primary key, value text not null) with (${SMALL});

  -- The planner's statistics would keep samples of these columns after an erasure.
  alter table sessions alter key set statistics 0, alter head set statistics 0;
  alter table hot alter name set statistics 0, alter value set statistics 0;
  alter table cold alter name set statistics 0, alter value set statistics 0;
  alter table entries alter key set statistics 0, alter rest set statistics 0, alter value set statistics 0;
  alter table wakeups alter key set statistics 0;`;

/**
 * One group commit. The first arrays have an element for each session. In the others, `..._of` says which of those
 * sessions an element belongs to. It returns, for each session, its id if it was stored, 0 for another position, and
 * -1 for another fence. No statement joins two relations, so no plan depends on how large a table is.
 */
const COMMIT = `
  create function commit_writes(
    keys text[], shards int[], held_fences text[], positions bigint[], sets_head boolean[], heads text[],
    erased int[], removed int[],
    hot_of int[], hot_names text[], hot_values text[], dropped_of int[], dropped_names text[],
    cold_of int[], cold_names text[], cold_values text[],
    entry_of int[], entry_keys text[], entry_digests text[], entry_rests text[], entry_values text[],
    wake_of int[], wake_times float8[], wake_keys text[], unwoken int[]
  ) returns bigint[] language plpgsql as $$
  declare
    ids bigint[];
    advancing text[];
    creating int[];
    written record;
    gone bigint[];
  begin
    -- A new fence waits for this lock. So once it is written, no commit under the old fence is still on its way.
    lock table fences in row share mode;
    with checked as materialized (
      select w.*, w.fence = (select f.fence from fences f where f.shard = w.shard) as held
      from unnest(keys, shards, held_fences, positions) with ordinality w (key, shard, fence, position, at)
    )
    select array_agg(case when held then 0 else -1 end), array_agg(key) filter (where held and position > 0),
      array_agg(at) filter (where held and position = 0)
    into ids, advancing, creating from checked;

    if advancing is not null then
      for written in
        update sessions s set position = s.position + 1,
          head = case when sets_head[array_position(keys, s.key)] then heads[array_position(keys, s.key)] else s.head end
        where s.key = any (advancing) and s.position = positions[array_position(keys, s.key)]
        returning s.id, array_position(keys, s.key) as at
      loop ids[written.at] := written.id; end loop;
    end if;
    if creating is not null then
      for written in
        insert into sessions as s (key, position, head) select keys[at], 1, heads[at] from unnest(creating) at
        on conflict do nothing returning s.id, array_position(keys, s.key) as at
      loop ids[written.at] := written.id; end loop;
    end if;

    if erased <> '{}' then
      gone := array(select ids[at] from unnest(erased) at);
      delete from hot where session = any (gone);
      delete from cold where session = any (gone);
      delete from wakeups where session = any (gone);
      delete from sessions where key = any (array(select keys[at] from unnest(removed) at where ids[at] > 0));
    end if;
    if hot_of <> '{}' then
      insert into hot select ids[at], name, value from unnest(hot_of, hot_names, hot_values) r (at, name, value)
      where ids[at] > 0 on conflict (session, name) do update set value = excluded.value;
    end if;
    if dropped_of <> '{}' then
      delete from hot where ctid = any (array(
        select (select h.ctid from hot h where h.session = ids[r.at] and h.name = r.name)
        from unnest(dropped_of, dropped_names) r (at, name)));
    end if;
    if cold_of <> '{}' then
      insert into cold select ids[at], name, value from unnest(cold_of, cold_names, cold_values) r (at, name, value)
      where ids[at] > 0 on conflict (session, name) do update set value = excluded.value where cold.value <> excluded.value;
    end if;
    if entry_of <> '{}' then
      delete from entries where ctid = any (array(
        select (select e.ctid from entries e where e.key = r.key and e.digest = r.digest)
        from unnest(entry_of, entry_keys, entry_digests, entry_values) r (at, key, digest, value)
        where ids[at] > 0 and r.value is null));
      insert into entries select key, digest, rest, value
      from unnest(entry_of, entry_keys, entry_digests, entry_rests, entry_values) r (at, key, digest, rest, value)
      where ids[at] > 0 and value is not null on conflict (key, digest) do update set value = excluded.value;
    end if;
    if wake_of <> '{}' then
      insert into wakeups select ids[at], due_at, shards[at], key
      from unnest(wake_of, wake_times, wake_keys) r (at, due_at, key)
      where ids[at] > 0 on conflict (session) do update set due_at = excluded.due_at;
    end if;
    if unwoken <> '{}' then
      delete from wakeups where session = any (array(select ids[at] from unnest(unwoken) at));
    end if;
    return ids;
  end $$;`;

const OWNERSHIP = `
  create function raise_fences(shards int[], token text) returns table (shard int, fence text) language plpgsql as $$
  #variable_conflict use_column
  begin
    lock table fences in exclusive mode;
    return query insert into fences as f select distinct s, 1, '1.' || token from unnest(shards) s
      on conflict (shard) do update set epoch = f.epoch + 1, fence = f.epoch + 1 || '.' || token
      returning f.shard, f.fence;
  end $$;

  create function exchange_leases(changes jsonb) returns json language plpgsql as $$
  declare
    change jsonb;
  begin
    perform pg_advisory_xact_lock('leases'::regclass::oid::int, 0);
    for change in select jsonb_array_elements(changes) loop
      continue when change ? 'expected'
        and change ->> 'expected' is distinct from (select value from leases where field = change ->> 'field');
      if change ->> 'value' is null then
        delete from leases where field = change ->> 'field';
      else
        insert into leases values (change ->> 'field', change ->> 'value')
        on conflict (field) do update set value = excluded.value;
      end if;
    end loop;
    return (select coalesce(json_object_agg(field, value), '{}') from leases);
  end $$;`;

/** `effects/permit-counter.ts` has the rules. Times are milliseconds by the server's clock. */
const PERMITS = `
  create table permits (
    name text collate "C", node text collate "C", held int not null, seen_at float8 not null, waiting_since float8,
    primary key (name, node)
  ) with (${SMALL});
  create table permit_starts (name text collate "C" not null, started_at float8 not null, count int not null)
    with (${SMALL});
  create index permit_starts_by_time on permit_starts (name, started_at);

  create function take_permits(
    limit_name text, taker text, holds int, wanted int, concurrency float8, starts float8, window_ms float8,
    hold_ms int, turn_ms int
  ) returns int language plpgsql as $$
  declare
    now float8;
    since float8;
    others record;
    granted int := wanted;
  begin
    perform pg_advisory_xact_lock('permits'::regclass::oid::int, hashtext(limit_name));
    now := extract(epoch from clock_timestamp()) * 1000;
    delete from permits where name = limit_name and seen_at < now - hold_ms;
    since := coalesce((select waiting_since from permits where name = limit_name and node = taker), now);
    select coalesce(sum(held), 0) as held, bool_or(waiting_since < since and seen_at > now - turn_ms) as ahead
    into others from permits where name = limit_name and node <> taker;
    if others.ahead then granted := 0; end if;
    granted := greatest(0, floor(least(granted, concurrency - holds - others.held)));
    if starts is not null then
      delete from permit_starts where name = limit_name and started_at <= now - window_ms;
      granted := greatest(0, least(granted,
        starts - (select coalesce(sum(count), 0) from permit_starts where name = limit_name)));
      if granted > 0 then insert into permit_starts values (limit_name, now, granted); end if;
    end if;
    insert into permits values (limit_name, taker, holds + granted, now,
      case when granted = wanted then null when granted > 0 then now else since end)
    on conflict (name, node) do update
      set held = excluded.held, seen_at = excluded.seen_at, waiting_since = excluded.waiting_since;
    return granted;
  end $$;`;

export const MIGRATIONS: readonly string[] = [TABLES + COMMIT + OWNERSHIP + PERMITS];
