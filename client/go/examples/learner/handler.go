package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
)

const longestRequest = 1 << 16

func handler(m *model) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /score", answer(m, false))
	routes.HandleFunc("POST /learn", answer(m, true))
	return routes
}

func answer(m *model, learns bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Text  *string
			Label *bool
		}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestRequest)).Decode(&request); err != nil {
			http.Error(w, "cannot read the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		if request.Text == nil || learns && request.Label == nil {
			http.Error(w, "a request needs a text, and for /learn a label", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		result, err := m.score(ctx, *request.Text)
		if err == nil && learns {
			err = m.learn(ctx, *request.Text, *request.Label)
		}
		if err != nil {
			log.Print(err)
			http.Error(w, "the model is unavailable", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(result)
	}
}
