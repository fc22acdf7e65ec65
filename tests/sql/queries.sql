-- Queries on the tables of tables.py. One that begins with "ordered" must give its rows in DuckDB's order, and one that
-- begins with "one rank" must say that a part of it runs on one rank. No other may.

-- The order of the files holds where DuckDB promises it.
/* ordered */ select id, word from a limit 7;
/* ordered */ select id from a where small > 0 limit 5 offset 3;
/* ordered */ select id from a offset 50;
/* ordered */ select id, unnest(items) from a limit 20;
/* one rank */ select id, row_number() over (), lag(word) over () from a;
/* one rank */ select list(id), string_agg(word, '') from a where small < 2;
select small, list(id) from a group by small;
/* one rank */ select a.id, b.id, b.word from a positional join b;

-- So does that of a subquery.
/* ordered */ select id + 1 from (select * from a order by word desc, id) where small != 1;
/* ordered */ select id, unnest(items) from (select * from a order by price, id);
/* ordered */ with t as materialized (select * from a order by price, id) select id from t where id >= (select min(id) from t);
/* ordered */ (select id from a order by id desc limit 2) union all (select id from b order by id limit 2);
/* one rank */ select first(id), last(id), list(id) from (select * from a order by ratio, id desc);
select small, first(id), string_agg(id, ',') from (select * from a order by ratio, id desc) group by small;
select distinct on (small) small, id from (select * from a order by price, id desc);

-- Keys that compare equal meet.
select ratio, count(*) from a group by ratio;
select count(*) from (select distinct point from a);
select count(*) from a join b on a.ratio = b.small;
select count(*) from a join b on a.price = b.ratio;
select count(*) from a join b on a.born = b.moment;
select count(*) from a join b on [a.ratio] = [b.ratio];
select count(*), min(id) from a group by word collate nocase;
select count(*) from a join b on a.word collate nocase = b.word;
select count(*) from (select distinct word collate noaccent.nocase from a);
/* one rank */ select count(*) from (select word collate nocase from a intersect select upper(word) from b);
select count(*), min(id) from a group by case when flag then to_months(small) else to_days(30 * small) end;
select count(*) from (select to_months(small) from a intersect select to_days(30 * small) from b);
select id, rank() over (partition by word collate nocase order by id) from a;
/* ordered */ select id from a order by word collate nocase desc, id;
/* ordered */ select id from a order by case when flag then to_months(small) else to_days(31 * small) end, id;

-- Every type crosses an exchange.
select k::varchar, count(*) from (select small::hugeint * 10000000000000000000000000000000000000 * 5 as k from a) group by k;
select k::varchar, count(*) from (select ~(id % 3)::uhugeint as k from a) group by k;
select k::varchar, count(*) from (select (id % 4)::bit as k from a) group by k;
select k::varchar, count(*) from (select [(id % 4)::bit] as k from a) group by k;
select k::varchar, count(*) from (select ('12:00:00+0' || id % 3)::timetz as k from a) group by k;
select k::varchar, count(*) from (select to_hours(4000000 * small::bigint) as k from a) group by k;
/* ordered */ select k, count(*) from (select (case when flag then 'yes' else 'no' end)::enum('yes', 'no') as k from a) group by k order by k;
/* one rank */ select k::varchar, count(*) from (select (case when flag then small::int::union(n int, t text) else word end) as k from a) group by k;
select k::varchar, count(*) from (select map {'k': token} as k from a) group by k;
select (small, word), count(*) from a group by all;
select to_json(point), count(*) from a where isfinite(point.x) and not signbit(point.x) group by all;
select k::varchar, count(*) from (select id::bignum as k from a) group by k;
select token, max(token), null, sum(big), moment - timestamptz '2031-01-01' from a group by all;

-- Aggregates of a fixed size are partial.
select small, avg(price), avg(big), stddev(id), var_pop(id), corr(id, small), regr_slope(id, big % 5), skewness(id) from a group by small;
select arg_min(word, id), arg_max(token, id), bool_and(flag), bit_xor(big), count_if(flag), product(small), approx_count_distinct(word) from a;
select avg(moment), any_value(1), first(2), count(*) filter (flag), fsum(id) from a;
select count(*), sum(id), avg(id), min(word), count_if(flag), first(id), regr_count(id, id) from a where id < 0;
select small, word, count(*), grouping(small, word) from c group by cube (small, word);
select count(distinct word), count(distinct big), sum(id) from a;
select small, median(id), quantile_disc(price, 0.9), mode(1), histogram(flag), max(id, 2) from a group by small;
/* one rank */ select median(id) from a;
select x, y, count(*) from (select small as x, small as y from a) group by grouping sets ((x), (y));
select small, count(*) from a group by grouping sets ((small), (small));

-- IN is null where a null might have matched.
select id, big in (select big from b), big not in (select id from b), big in (select big from c) from a;
select id, big in (select nullif(id, 3) from b), word not in (select word from b where id > 9999) from a;
select id, (small, big) in (select small, big from b) from a;
select id, big in (select big from b where b.small = a.small) from a;
select id, (select word from b where b.id = a.big) from a;
select id, small > all (select small from b where b.word = a.word) from a;

-- Joins without an equality, and others.
select a.id, b.id from a left join b on a.id < b.small;
select a.id, b.id from a right join b on a.id < b.small;
select a.id, b.id from a full join b on a.id < b.small;
select a.id, b.id from a asof left join b on a.small = b.small and a.id >= b.id;
select a.id, b.id from a asof join b on a.id > b.id + 3;
select id, item from a, unnest(items) as t(item);
select id, n from a, lateral (select * from range(small)) as t(n);
select id, name from a join (values (1, 'one'), (2, 'two')) as names(small, name) using (small);
select n, count(id) from range(5) as t(n) left join a on small = n group by n;
select id from a union all select 99 union all select count(*) from b;
select sum(id) from (select id from a union all select id from b union all select id from c);
select * from a union all by name select id as other from b;

-- What DuckDB turns into other things.
pivot (select small, flag, id from a) on flag in (true, false) using sum(id) group by small;
unpivot (select id, small::bigint as small, big from a) on small, big;
select small, id from a qualify row_number() over (partition by small order by id desc) <= 2;
select id, list_transform(items, lambda x: x + id), struct_pack(n := id, t := word).t, columns('^(small|big)$') from a;
select id, sum(id) over (partition by small order by id rows 2 preceding), count(*) over (partition by word) from a;
select column_name, min, max, count from (summarize select id, word from a) where false;
describe select id, word from a;
select 1 as same, 2 as same, 'x' as "a ""b""; --" -- a comment
;
select count(*) from a using sample 100% (bernoulli);
/* one rank */ select count(*) from a using sample 5 rows;
/* ordered, one rank */ select id from a order by id desc limit 10%;
/* ordered, one rank */ select id from a order by id desc limit (select count(*) // 9 from b);
/* one rank */ with recursive r(n, depth) as (select id, 0 from a where id < 3 union all select b.id, depth + 1 from r join b on b.small = r.n where depth < 2) select * from r;
/* one rank */ with recursive r(n) as (select 1::bigint union select big from r, a where a.id = n) select n, word from r left join b on b.id = n;
/* one rank */ with recursive r(k, v) using key (k) as (select id, 0 from a union select k, v + 1 from r where v < 2) select * from r;

-- The time, the zone and a volatile subquery are the same on all the ranks.
select count(distinct t), count(distinct z) from (select now() + to_days(id) - to_days(id) as t, current_setting('TimeZone') || left(id::text, 0) as z from a where id = 0 union all select now(), current_setting('TimeZone') from b);
select count(distinct r) from (select (select random()) + 0 * id as r from a);
with t as materialized (select id, random() as r from a) select count(*) from t join t as u using (id, r);
select id, moment::varchar, born::timestamptz, date_trunc('day', moment) from a;

select replace(word || chr(0), chr(0), '"'), contains(word, chr(0)), word || ('it''s' || chr(0) || 'x') from a;
/* ordered */ select small from a order by small limit 9223372036854775807 offset 5;

-- A filtered lookup may be joined before a larger table.
select a.id, big.id, b.word from a join a as big on a.small = big.small join b on b.id = a.id where b.flag;
select a.id, big.id, b.word from a join a as big on a.small = big.small join b on b.id = big.id and b.small <> a.small where b.flag;
