use crate::support::*;

const HOSTILE: &str = "=1+1\t<script>alert(1)</script> ]]> | [a](b) \u{1b}[31m \"\n# line";

fn after_a_hostile_run() -> (Server, Project) {
    let text = "GOOD </pre><script>\n```";
    let edit = json!({"hypothesis": HOSTILE, "op": "insert", "find": "", "text": text}).to_string();
    let server = proposing(&[edit], |call| {
        say(format!(
            "{HOSTILE} {}",
            toy_answer(call).body["choices"][0]["message"]["content"]
        ))
    });
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", cases(40));
    project.append(
        "demo/evals/suite.toml",
        &format!(
            "[[check]]\nname = {0}\ncontains = {0}\n",
            json!(HOSTILE).to_string().replace("\\u001b", "\\u001B")
        ),
    );
    assert!(!project.run("run demo").exits(0).err.contains('\u{1b}'));
    (server, project)
}

#[test]
fn a_models_text_stays_text_in_every_view() {
    let (_server, project) = after_a_hostile_run();
    let rows = project.rows();
    for row in &rows {
        assert_eq!(row.len(), 12, "{row:?}");
    }
    assert!(rows[1][5].starts_with("'=1+1 <script>"), "{}", rows[1][5]);
    assert_eq!(
        project
            .git("log -1 --format=%B autoresearch/demo")
            .trim()
            .lines()
            .count(),
        3
    );
    let markdown = project.run("report demo --markdown").out;
    for part in [
        "&lt;script\\>alert(1)",
        "\\| \\[a\\](b)",
        "````diff\n",
        "The skill improved, from 66.7% to 100.0%",
        "skillrace merge demo",
    ] {
        assert_has(&markdown, part);
    }
    project.run("report demo --html page.html").exits(0);
    project.replace("demo/evals/suite.toml", "extra=ok", "<&]]>");
    project
        .run("eval demo --junit junit.xml --markdown summary.md")
        .exits(0);
    for file in ["page.html", "junit.xml", "summary.md"] {
        let view = project.read(file);
        assert!(!view.contains("<script"), "{view}");
        assert!(!view.contains('\u{1b}'), "{view}");
    }
    // A terminal shows a tag as it is, and is steered by escape codes instead.
    let terminal = project.run("report demo").exits(0).out;
    assert_has(&terminal, "<script>alert(1)");
    assert!(!terminal.contains('\u{1b}'), "{terminal}");
    assert_has(&project.read("junit.xml"), "tests=\"41\"");
}

#[test]
#[ignore = "needs chromium"]
fn the_page_opens_in_a_browser_with_all_its_parts_and_nothing_injected() {
    let (_server, project) = after_a_hostile_run();
    project.run("report demo --html page.html").exits(0);
    let as_root = if rustix::process::geteuid().is_root() {
        "--no-sandbox"
    } else {
        ""
    };
    let quiet = "--disable-gpu --disable-quic --no-first-run \
                 --disable-background-networking --disable-component-update --disable-sync";
    let page = Done::from(
        project
            .program(
                "chromium",
                &format!(
                    "--headless {as_root} {quiet} --dump-dom file://{}/page.html",
                    project.dir.display()
                ),
            )
            .output()
            .unwrap(),
    )
    .out;
    for part in [
        "The skill improved",
        "skillrace merge demo",
        "<circle",
        "Cases by checks",
        "<h3>After</h3>",
        "&lt;script&gt;alert(1)",
    ] {
        assert_has(&page, part);
    }
    assert!(!page.contains("<script"));
}
