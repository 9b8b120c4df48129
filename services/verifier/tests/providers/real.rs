use super::*;

/// Tests the protocol, not the model's judgement. With a small window, the large diff also overflows it.
#[tokio::test]
#[ignore = "needs an OpenAI-compatible server, such as llama.cpp's, at REAL_VERIFIER_URL"]
async fn a_real_servers_answers_decode() {
    let url = std::env::var("REAL_VERIFIER_URL").expect("REAL_VERIFIER_URL");
    let provider = provider(&url, "openai", Duration::from_secs(600));
    provider.reach().await.unwrap();
    for lines in [1, 5000] {
        let judgement = judge(&provider, lines).await;
        println!("{lines} lines: {judgement:?}");
        assert!(matches!(judgement.outcome, Outcome::Decoded { .. }) && judgement.spent.input > 0);
    }
}
