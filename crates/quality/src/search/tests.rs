use super::*;

fn document(name: &str, description: &str) -> Document {
    Document { name: name.into(), description: description.into(), ..Document::default() }
}

fn found(index: &Index, query: &str) -> Vec<usize> {
    index.search(query, 10).iter().map(|hit| hit.index).collect()
}

#[test]
fn text_becomes_terms() {
    for (text, terms) in [
        ("Extracts the tables, and isn't merging", "extract tabl merg"),
        ("order_query-tool", "order queri tool"),
        ("GitHub URLTool PDFs", "github git hub urltool url tool pdfs"),
        ("pdf2text s3", "pdf2text pdf text s3"),
        ("ＰＤＦ Café cafe\u{301} ﬁle—form", "pdf cafe cafe file form"),
        ("提取PDF合同。表", "提 提取 取 pdf 合 合同 同 表"),
        ("ｶﾞｽ", "ガ ガス ス"),
        (&"x".repeat(65), ""),
    ] {
        assert_eq!(tokenize(text).join(" "), terms);
    }
}

#[test]
fn a_summary_outranks_any_body() {
    let stuffed = Document { body: "invoice ".repeat(5000), ..document("notes", "Keeps notes") };
    let tagged = Document { keywords: vec!["invoices".into()], ..document("ledger", "Keeps books") };
    let index = Index::new([stuffed, document("billing", "Sends an invoice"), tagged, document("maps", "Routes")]);
    assert_eq!(found(&index, "invoicing"), [2, 1, 0]);
}

#[test]
fn an_exact_name_leads_even_if_it_is_a_stop_word() {
    let rival = document("pdf-text-tools", "PDF text, text of PDF, PDF to text");
    let index = Index::new([rival, document("pdf-text", "Reads long documents page by page"), document("about", "")]);
    assert_eq!(found(&index, "text pdf"), [0, 1]);
    assert_eq!(found(&index, " PDF_Text "), [1, 0]);
    assert_eq!(found(&index, "about"), [2]);
}

#[test]
fn unspaced_text_is_found_by_words_and_by_one_character() {
    let index =
        Index::new([document("a1", "同意合并请求"), document("b1", "提取合同字段"), document("c1", "查询天气")]);
    assert_eq!(found(&index, "合同"), [1, 0]);
    assert_eq!(found(&index, "天"), [2]);
}

#[test]
fn ties_keep_their_order_under_any_limit() {
    let index = Index::new((0..50).map(|_| document("tool", "Sends mail")));
    assert_eq!(found(&index, "mail"), Vec::from_iter(0..10));
    assert_eq!((index.search("mail", 0).len(), index.search("mail", usize::MAX).len()), (0, 50));
}

#[test]
fn nothing_matches_nothing() {
    let index = Index::new([Document::default(), document("maps", "The routes")]);
    for query in ["", "the", "?!", "zebra"] {
        assert!(found(&index, query).is_empty(), "{query}");
    }
    assert!(found(&Index::new([]), "maps").is_empty());
}

#[test]
fn a_changed_index_scores_as_a_new_one() {
    let words = ["mail", "pdf", "table", "chart", "invoice", "route", "note"];
    let text = |seed: usize| (0..=seed % 5).map(|at| words[(seed * 3 + at * at) % 7]).collect::<Vec<_>>().join(" ");
    let numbered = |seed: usize| Document { body: text(seed / 2), ..document(&format!("s{seed}"), &text(seed)) };
    let kept = || (0..60).filter(|seed| seed % 3 != 0 || *seed >= 40);
    let fresh = Index::new(kept().map(numbered));
    let mut changed = Index::new((0..40).map(numbered));
    (0..40).step_by(3).for_each(|at| changed.remove(at));
    changed.extend((40..60).map(numbered));
    let scores = |index: &Index, query| index.search(query, 99).iter().map(|hit| hit.score).collect::<Vec<_>>();
    for query in ["mail chart", "s3", "s4 note"] {
        assert_eq!(scores(&changed, query), scores(&fresh, query));
    }
    changed.compact();
    assert_eq!(changed.search("mail chart", 99), fresh.search("mail chart", 99));
}

#[test]
fn similarity_is_the_same_both_ways_and_within_a_tree() {
    let first = document("pdf-tables", "Extracts tables from PDF files into CSV");
    let second = document("table-extractor", "Extract the tables of a PDF file as CSV or JSON");
    let against = |known: &Document, new| Index::new([known.clone()]).similar(new, |_| true);
    let (forth, back) = (against(&first, &second)[0].score, against(&second, &first)[0].score);
    let other = document("weather", "Gives the forecast as JSON");
    assert!(against(&first, &other).is_empty() && against(&first, &first).is_empty());
    let [(0, 1, within)] = overlaps(&[first, second])[..] else { panic!("expected one pair") };
    assert!((forth - back).abs() < 1e-5 && (forth - within).abs() < 1e-5, "{forth} {back} {within}");
}

#[test]
fn words_that_all_share_are_no_overlap() {
    let automation =
        |at| document(&format!("app{at}-automation"), "Automate tasks through the gateway; list tools first");
    assert_eq!(overlaps(&(100..400).map(automation).collect::<Vec<_>>()), []);
}

#[test]
fn no_skill_is_in_more_than_three_pairs() {
    let copy = |at| document(&format!("x{at}"), "Extracts tables and charts from scanned PDF invoices into CSV files");
    let pairs = overlaps(&(0..8).map(copy).collect::<Vec<_>>());
    let counts: Vec<_> = (0..8).map(|at| pairs.iter().filter(|it| it.0 == at || it.1 == at).count()).collect();
    assert!(counts.iter().all(|count| (1..=MOST_OVERLAPS).contains(count)), "{counts:?}");
}
