//! The history table, on SQLite or PostgreSQL.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use baton_api::HistoryEntry;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyPool, Row as _};
use tokio::sync::OnceCell;

use super::Row;

const DEADLINE: Duration = Duration::from_secs(15);

pub struct Database {
    pool: AnyPool,
    migrated: OnceCell<()>,
    retention: SignedDuration,
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(DEADLINE, work).await.context("the database does not answer")?
}

impl Database {
    /// Connects only when it is first used.
    pub fn at(url: &str, retention: SignedDuration) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let is_known =
            ["sqlite:", "postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        ensure!(is_known, "the database URL must start with sqlite: or postgres://");
        let options = AnyPoolOptions::new().max_connections(4).acquire_timeout(Duration::from_secs(3));
        // The parser's own words could quote the password.
        let pool = options.connect_lazy(url).map_err(|_| anyhow!("the database URL cannot be read"))?;
        Ok(Self { pool, migrated: OnceCell::new(), retention })
    }

    pub async fn migrate(&self) -> Result<()> {
        let migrate = || in_time(async { Ok(sqlx::migrate!("../../migrations").run(&self.pool).await?) });
        self.migrated.get_or_try_init(migrate).await.copied()
    }

    fn oldest_kept(&self) -> i64 {
        Timestamp::now().checked_sub(self.retention).unwrap_or(Timestamp::MIN).as_microsecond()
    }

    pub async fn insert(&self, rows: &[Row]) -> Result<()> {
        const INSERT: &str = "INSERT INTO history VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING";
        self.migrate().await?;
        in_time(async {
            let mut transaction = self.pool.begin().await?;
            for row in rows.iter().filter(|row| row.entry.time.0.as_microsecond() >= self.oldest_kept()) {
                // PostgreSQL refuses a NUL, and one such row would hold up all the others.
                let (entry, text) = (&row.entry, |text: &str| text.replace('\0', " "));
                let query = sqlx::query(INSERT)
                    .bind(text(&row.release_uid))
                    .bind(i64::from(entry.number))
                    .bind(entry.time.0.as_microsecond());
                let texts = [&row.namespace, &row.application, &row.release, &entry.event, &entry.detail];
                let query = texts
                    .into_iter()
                    .fold(query, |query, it| query.bind(text(it)))
                    .bind(i64::from(entry.commanded));
                let optional = [&entry.user, &entry.health, &entry.incumbent_health];
                optional
                    .into_iter()
                    .fold(query, |query, it| query.bind(it.as_deref().map(text)))
                    .execute(&mut *transaction)
                    .await?;
            }
            Ok(transaction.commit().await?)
        })
        .await
    }

    pub async fn delete_expired(&self) -> Result<()> {
        self.migrate().await?;
        in_time(async {
            Ok(sqlx::query("DELETE FROM history WHERE time < $1")
                .bind(self.oldest_kept())
                .execute(&self.pool)
                .await
                .map(drop)?)
        })
        .await
    }

    /// The latest `limit` rows from before a time, the oldest first.
    pub async fn of_application(
        &self,
        namespace: &str,
        application: &str,
        before: Option<Timestamp>,
        limit: u32,
    ) -> Result<Vec<Row>> {
        const SELECT: &str = "SELECT * FROM history WHERE namespace = $1 AND application = $2 AND time < $3 ORDER BY time DESC, number DESC LIMIT $4";
        let before = before.unwrap_or(Timestamp::MAX).as_microsecond();
        let query = sqlx::query(SELECT).bind(namespace).bind(application).bind(before).bind(i64::from(limit));
        in_time(async { query.fetch_all(&self.pool).await?.iter().rev().map(read).collect() }).await
    }
}

fn read(row: &AnyRow) -> Result<Row> {
    let entry = HistoryEntry {
        number: row.try_get::<i64, _>("number")?.try_into()?,
        time: MicroTime(Timestamp::from_microsecond(row.try_get("time")?)?),
        event: row.try_get("event")?,
        detail: row.try_get("detail")?,
        commanded: row.try_get::<i64, _>("commanded")? != 0,
        user: row.try_get("username")?,
        health: row.try_get("health")?,
        incumbent_health: row.try_get("incumbent_health")?,
    };
    let (namespace, application) = (row.try_get("namespace")?, row.try_get("application")?);
    Ok(Row {
        namespace,
        application,
        release: row.try_get("release")?,
        release_uid: row.try_get("release_uid")?,
        entry,
    })
}
