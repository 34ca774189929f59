use super::World;

impl World {
    /// The words and the `--help` of every command of `skillpkg`, each before those below it.
    pub fn helps(&self) -> Vec<(Vec<String>, String)> {
        let (mut helps, mut pending) = (Vec::new(), vec![Vec::<String>::new()]);
        while let Some(words) = pending.pop() {
            let help = self.run(words.iter().map(String::as_str).chain(["--help"])).ok().stdout;
            let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|it| !it.is_empty());
            let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
            let below = names.into_iter().rev().filter(|name| !matches!(*name, "" | "help"));
            pending.extend(below.map(|name| [&words[..], &[name.to_owned()]].concat()));
            helps.push((words, help));
        }
        helps
    }
}
