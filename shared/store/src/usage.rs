//! Turns and tokens, counted for the project and for each of its users in the transaction that ends a turn.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    str::FromStr,
};

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    id::{ProjectId, UserId, UserKey},
    session::State,
    time::Date,
    usage::{Cost, Usage},
};

use crate::{
    Result, Store,
    counters::COUNTER_SHARDS,
    keys::{self, Key},
    table::{Item, Query, Write, number, text},
};

#[derive(Clone, Debug, Default)]
pub struct DailyUsage {
    pub date: String,
    pub model_id: String,
    pub turns: u64,
    pub usage: Usage,
}

/// For a month.
pub struct UserUsage {
    pub user: String,
    pub turns: u64,
    pub usage: Usage,
    pub rank: Rank,
}

/// A place in a month's users, by their tokens.
#[derive(Clone, Copy)]
pub struct Rank(u64, UserId);

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.0, self.1)
    }
}

impl FromStr for Rank {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (tokens, user) = text.split_once('#').ok_or(())?;
        Ok(Self(
            tokens.parse().map_err(drop)?,
            user.parse().map_err(drop)?,
        ))
    }
}

/// `set` and `add` continue those clauses.
fn count(key: Key, usage: Usage, set: &str, add: &str) -> Write {
    let cost = usage.cost_usd.map_or("", |_| ", cost_nanos :cost");
    let expression = format!(
        "{set} ADD turns :one, input_tokens :input, cached_tokens :cached, \
        written_tokens :written, output_tokens :output{cost}{add}"
    );
    let write = Write::update(key, &expression)
        .value(":one", number(1))
        .value(":input", number(usage.input_tokens))
        .value(":cached", number(usage.cached_input_tokens))
        .value(":written", number(usage.cache_write_input_tokens))
        .value(":output", number(usage.output_tokens));
    match usage.cost_usd {
        Some(cost) => write.value(":cost", number(cost.nanos)),
        None => write,
    }
}

pub(crate) fn count_turn(
    project: ProjectId,
    session: &State,
    date: Date,
    usage: Usage,
) -> Vec<Write> {
    let day = |shard| format!("{date}#{shard}#{}", session.model_id);
    let of_project = Key::new(keys::usage(project), day(fastrand::u32(..COUNTER_SHARDS)));
    let mut writes = vec![count(of_project, usage, "", "")];
    if let Some(user) = &session.user {
        let key = user.key(project);
        let rank = count(
            keys::rank(key, &date.to_string()),
            usage,
            ", user_name = :user",
            ", ord :total",
        );
        writes.extend([
            count(Key::new(keys::user_usage(key), day(0)), usage, "", ""),
            rank.value(":user", text(user.to_string()))
                .value(":total", number(usage.total())),
        ]);
    }
    writes
}

fn usage_in(item: &Item) -> Usage {
    let count = |name| item.number(name) as u64;
    Usage {
        input_tokens: count("input_tokens"),
        cached_input_tokens: count("cached_tokens"),
        cache_write_input_tokens: count("written_tokens"),
        output_tokens: count("output_tokens"),
        cost_usd: item.0.contains_key("cost_nanos").then(|| Cost {
            nanos: count("cost_nanos"),
        }),
    }
}

impl Store {
    /// By day and model, both dates included.
    pub async fn usage(
        &self,
        project: ProjectId,
        user: Option<UserId>,
        from: Date,
        to: Date,
    ) -> Result<Vec<DailyUsage>> {
        let partition = match user {
            Some(user) => keys::user_usage(UserKey { project, user }),
            None => keys::usage(project),
        };
        let (first, last) = (text(format!("{from}#")), text(format!("{to}$")));
        let query = Query::partition(partition).within(
            "pk = :pk AND sk BETWEEN :a AND :b",
            first,
            Some(last),
        );
        let mut days = BTreeMap::<(String, String), DailyUsage>::new();
        let mut items = self.table.query(query);
        while let Some(item) = items.try_next().await? {
            let mut parts = item.sk().splitn(3, '#').map(str::to_owned);
            let date = parts.next().unwrap_or_default();
            let model_id = parts.nth(1).unwrap_or_default();
            let day = days.entry((date.clone(), model_id.clone()));
            let day = day.or_insert(DailyUsage {
                date,
                model_id,
                ..Default::default()
            });
            day.turns += item.number("turns") as u64;
            day.usage += usage_in(&item);
        }
        Ok(days.into_values().collect())
    }

    /// In the month of `date`.
    pub async fn tokens_of_user(&self, user: UserKey, date: Date) -> Result<u64> {
        let item = self.table.get(keys::rank(user, &date.to_string())).await?;
        Ok(item.map_or(0, |item| usage_in(&item).total()))
    }

    /// The users of the month of `date`, with the most tokens first.
    pub async fn ranking(
        &self,
        project: ProjectId,
        date: Date,
        after: Option<Rank>,
        count: usize,
    ) -> Result<Vec<UserUsage>> {
        let date = date.to_string();
        let start = |Rank(tokens, user)| {
            Item::key(keys::rank(UserKey { project, user }, &date)).with("ord", number(tokens))
        };
        let query = Query {
            index: Some(keys::ORDERED_INDEX),
            descending: true,
            page_size: Some(count),
            after: after.map(start),
            ..Query::partition(keys::ranking(project, &date))
        };
        let items: Vec<_> = self.table.query(query).take(count).try_collect().await?;
        let row = |item: &Item| {
            Some(UserUsage {
                user: item.text("user_name")?.to_owned(),
                turns: item.number("turns") as u64,
                usage: usage_in(item),
                rank: Rank(item.number("ord") as u64, item.sk().parse().ok()?),
            })
        };
        Ok(items.iter().filter_map(row).collect())
    }

    /// The days go last, since they say which months there are.
    pub async fn forget_usage(&self, user: UserKey) -> Result<()> {
        let days = self.table.query(Query::partition(keys::user_usage(user)));
        let days: Vec<_> = days.map_ok(|item| item.to_key()).try_collect().await?;
        let months: HashSet<_> = days.iter().map(|day| keys::rank(user, &day.sk)).collect();
        self.table.delete_many(months.into_iter().collect()).await?;
        self.table.delete_many(days).await
    }
}
