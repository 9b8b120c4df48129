//! The routes of loops.

use serde_json::{Value, json};

use super::{Api, column};

fn hourly(name: &str) -> Value {
    json!({"name": name, "kind": "shell", "interval_s": 3600, "text": "true"})
}

#[tokio::test]
async fn a_loop_is_steered_and_its_run_reaches_the_command_stream_without_a_goal() {
    const LOOP: &str = "/v1/sessions/s/loops/tests";
    let owner = Api::shared_admin().await.tenant("steering", json!({})).await;
    let phase_after = async |line: String| owner.ok(&line, Value::Null).await["phase"].clone();
    owner.send(&format!("GET {LOOP}"), Value::Null).await.refused(404, "tests");
    owner.ok("POST /v1/sessions/s/loops", hourly("tests")).await;

    assert_eq!(phase_after(format!("POST {LOOP}/pause")).await, "paused");
    owner.ok(&format!("POST {LOOP}/resume"), json!({"limits": {"max_runs": 2}})).await;
    assert_eq!(owner.get(LOOP).await["limits"]["max_runs"], 2);
    assert_eq!(phase_after(format!("POST {LOOP}/now")).await, "active");
    let (_, in_force) = owner.stream("/v1/commands", "").await.next().await.unwrap();
    assert_eq!(in_force["commands"].as_array().unwrap().last().unwrap()["type"], "run");
    assert_eq!(phase_after(format!("DELETE {LOOP}")).await, "cleared");
    assert_eq!(column(&owner.get("/v1/sessions/s/loops").await["loops"], "phase"), json!(["cleared"]));
}

#[tokio::test]
async fn a_tenants_open_loops_are_listed_once_each_at_any_page_size() {
    let owner = Api::shared_admin().await.tenant("looping", json!({})).await;
    for (session, name) in [("a", "a-2"), ("a", "a-1"), ("a", "gone"), ("b", "b-1"), ("c", "gone"), ("d", "d-1")] {
        owner.ok(&format!("POST /v1/sessions/{session}/loops"), hourly(name)).await;
    }
    for session in ["a", "c"] {
        owner.ok(&format!("DELETE /v1/sessions/{session}/loops/gone"), Value::Null).await;
    }
    for limit in [1, 3, 4] {
        let (mut names, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = owner.get(&format!("/v1/loops?limit={limit}&cursor={after}")).await;
            names.extend(serde_json::from_value::<Vec<String>>(column(&page["loops"], "name")).unwrap());
            cursor = page["next_cursor"].as_str().map(str::to_owned);
        }
        names.sort();
        assert_eq!(names, ["a-1", "a-2", "b-1", "d-1"], "{limit} a page");
    }
}
