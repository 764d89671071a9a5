// Checks what `wfledger log prove` printed, on standard input: check VERIFIER_KEY OLD_CHECKPOINT
package main

import (
	"encoding/base64"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func open(signed string) (int64, tlog.Hash) {
	verifiers := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	lines := strings.Split(must(note.Open([]byte(signed), verifiers)).Text, "\n")
	return must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
}

func main() {
	start, signed, _ := strings.Cut(string(must(io.ReadAll(os.Stdin))), "\n\n")
	size, root := open(signed)
	fields, hashes := map[string]string{}, []tlog.Hash{}
	for _, line := range strings.Split(start, "\n") {
		if name, value, found := strings.Cut(line, " "); found {
			fields[name] = value
		} else if line != "c2sp.org/tlog-proof@v1" {
			hashes = append(hashes, must(tlog.ParseHash(line)))
		}
	}
	if fields["old"] != "" {
		oldSize, oldRoot := open(string(must(os.ReadFile(os.Args[2]))))
		must(0, tlog.CheckTree(hashes, size, root, oldSize, oldRoot))
		return
	}
	leaf := tlog.RecordHash(must(base64.StdEncoding.DecodeString(fields["extra"])))
	must(0, tlog.CheckRecord(hashes, size, root, must(strconv.ParseInt(fields["index"], 10, 64)), leaf))
}
