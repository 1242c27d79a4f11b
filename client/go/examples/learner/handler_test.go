package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"eddy.example/eddy/internal/eddytest"
)

func TestItLearnsWhileItScoresAndOutlastsARestart(t *testing.T) {
	server := eddytest.Start(t, "--state_dir="+t.TempDir())
	client, err := connect(t.Context(), server.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	m, err := openModel(t.Context(), client, "spam")
	if err != nil {
		t.Fatal(err)
	}
	service := httptest.NewServer(handler(m))
	defer service.Close()
	post := func(path, body string, status int) (got score) {
		response, err := service.Client().Post(service.URL+path, "application/json", strings.NewReader(body))
		if err != nil {
			t.Error(err)
			return got
		}
		defer response.Body.Close()
		if err := json.NewDecoder(response.Body).Decode(&got); response.StatusCode != status || status == http.StatusOK && err != nil {
			t.Errorf("%s %.40s: got %s, %v", path, body, response.Status, err)
		}
		return got
	}

	if got := post("/score", `{"text": ""}`, http.StatusOK); got != (score{0.5, 0}) {
		t.Errorf("before any step: got %v", got)
	}
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := range 20 {
				text := []string{"lunch today", "cheap pills"}[i%2]
				post("/learn", fmt.Sprintf(`{"text": "%s for w%d", "label": %t}`, text, worker, i%2 == 1), http.StatusOK)
			}
		})
	}
	workers.Wait()
	for _, body := range []string{``, `[]`, `{"text": "a"}`, `{"label": true}`, `{"text": "` + strings.Repeat("a ", longestRequest) + `", "label": true}`} {
		post("/learn", body, http.StatusBadRequest)
	}

	server.Stop()
	server.Restart()
	spam, ham := post("/score", `{"text": "CHEAP pills"}`, http.StatusOK), post("/score", `{"text": "lunch today"}`, http.StatusOK)
	if spam.Probability < 0.8 || ham.Probability > 0.2 || spam.Step != 160 {
		t.Errorf("got %v and %v", spam, ham)
	}
}
