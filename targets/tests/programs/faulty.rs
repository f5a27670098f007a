//! A daemon that serves each line in a thread, which panics unless the line is short.

fn index(n: usize) -> u8 {
    [1, 2, 3][n]
}

fn main() {
    for line in std::io::stdin().lines() {
        _ = std::thread::spawn(|| index(line.unwrap().len())).join();
        println!("ok");
    }
}
