//! What the user's `config.toml` tells Codex, as far as it bears on a call's cost or its purity.

use std::fs;
use std::path::Path;

use toml::{Table, Value};

/// The files that Codex reads, the one that wins first.
pub struct CodexConfig(Vec<Table>);

impl CodexConfig {
    /// A file that cannot be read counts as empty, since Codex will say what is wrong with it.
    pub fn read(home: &Path, arguments: &[String]) -> Self {
        let mut names = Vec::new();
        if !arguments.iter().any(|it| it == "--ignore-user-config") {
            names.extend(profile_in(arguments).map(|name| format!("{name}.config.toml")));
            names.push("config.toml".into());
        }
        let texts = names
            .iter()
            .flat_map(|it| fs::read_to_string(home.join(it)));
        Self(texts.flat_map(|text| text.parse()).collect())
    }

    pub fn model(&self) -> Option<&str> {
        self.values("model").next()?.as_str()
    }

    /// The provider, unless it is OpenAI itself.
    pub fn own_provider(&self) -> Option<&str> {
        let name = self.values("model_provider").next()?.as_str()?;
        (name != "openai").then_some(name)
    }

    /// The variables from which the provider takes its key and its headers.
    pub fn provider_variables(&self) -> Vec<String> {
        let Some(name) = self.own_provider() else {
            return Vec::new();
        };
        let mut variables = Vec::new();
        for provider in self
            .values("model_providers")
            .filter_map(|all| all.get(name))
        {
            variables.extend(provider.get("env_key"));
            let headers = provider.get("env_http_headers").and_then(Value::as_table);
            variables.extend(headers.into_iter().flat_map(Table::values));
        }
        let names = variables.into_iter().filter_map(Value::as_str);
        names.map(Into::into).collect()
    }

    /// A value for `mcp_servers` that switches each of the user's off. Codex merges tables, so an
    /// empty one would not.
    pub fn mcp_servers_switched_off(&self) -> Value {
        let off = Value::from(Table::from_iter([("enabled".into(), false.into())]));
        let servers = self.values("mcp_servers").filter_map(Value::as_table);
        let names = servers.flat_map(Table::keys);
        Table::from_iter(names.map(|name| (name.clone(), off.clone()))).into()
    }

    fn values(&self, key: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(move |file| file.get(key))
    }
}

fn profile_in(arguments: &[String]) -> Option<&str> {
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "-p" || word == "--profile" {
            return words.next().map(String::as_str);
        }
        if let Some(name) = word.strip_prefix("--profile=") {
            return Some(name);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_lies_over_the_users_config() {
        let home = tempfile::tempdir().unwrap();
        let base = "model = 'a'\nmodel_providers.lab.env_key = 'LAB_KEY'\nmcp_servers.one = {}";
        fs::write(home.path().join("config.toml"), base).unwrap();
        let profile = "model = 'b'\nmodel_provider = 'lab'\nmcp_servers.two = {}";
        fs::write(home.path().join("work.config.toml"), profile).unwrap();

        let plain = CodexConfig::read(home.path(), &[]);
        assert_eq!([plain.model(), plain.own_provider()], [Some("a"), None]);
        let work = CodexConfig::read(home.path(), &["-p".into(), "work".into()]);
        assert_eq!(work.model(), Some("b"));
        assert_eq!(work.provider_variables(), ["LAB_KEY"]);
        assert_eq!(work.mcp_servers_switched_off().as_table().unwrap().len(), 2);
    }
}
